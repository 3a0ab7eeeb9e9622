# SPDX-License-Identifier: MIT
"""The tests of an installed package on one node: all, or those named."""

import importlib

from jobs import harness

MODULES = (
    "starting",
    "conformance",
    "works",
    "threads",
    "failure",
    "monitor",
    "membership",
    "recorder",
    "like_gloo",
    "training",
    "stand_in",
)

if __name__ == "__main__":
    tests = {}
    for name in MODULES:
        tests |= vars(importlib.import_module(name))
    harness.main(tests)
