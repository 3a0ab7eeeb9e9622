# SPDX-License-Identifier: MIT
"""The tests of an installed package on one node: all, or those named."""

import importlib

from jobs import harness, torch

MODULES = (
    "starting",
    "conformance",
    "works",
    "threads",
    "failure",
    "monitor",
    "membership",
    *([] if torch.__version__.startswith("2.13.") else ["reconfigure"]),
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
