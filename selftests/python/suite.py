# SPDX-License-Identifier: MIT
"""The tests of the Python API on an installed package: all, or those named."""

import importlib

from ranks import harness

if __name__ == "__main__":
    tests = {}
    for name in "results", "refusals", "lifetimes":
        tests |= vars(importlib.import_module(name))
    harness.main(tests)
