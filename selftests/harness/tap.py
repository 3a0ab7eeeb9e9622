# SPDX-License-Identifier: MIT
"""Run a script's test_* functions and print TAP."""

import sys
import traceback


def main(names):
    tests = [(name, test) for name, test in names.items() if name.startswith("test_")]
    failed = False
    print(f"TAP version 13\n1..{len(tests)}")
    for number, (name, test) in enumerate(tests, 1):
        try:
            test()
        except Exception:
            failed = True
            for line in traceback.format_exc().splitlines():
                print(f"# {line}")
            print("not ", end="")
        print(f"ok {number} {name.removeprefix('test_')}", flush=True)
    sys.exit(failed)
