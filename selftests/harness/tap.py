# SPDX-License-Identifier: MIT
"""Run a script's test_* functions and print TAP."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Collection
from typing import Any, NoReturn

Guard = Callable[[], contextlib.AbstractContextManager[None]]


class Skip(Exception):
    """Raised by a test that cannot run here, with the reason."""


def run_test(test: Callable[[], None], guard: Guard) -> tuple[str, str]:
    """Return the two ends of its TAP line."""
    try:
        with guard():
            test()
    except Skip as why:
        return "ok", f" # SKIP {why}"
    except Exception:
        for line in traceback.format_exc().splitlines():
            print(f"# {line}")
        return "not ok", ""
    return "ok", ""


def skip_all(name: str, why: str) -> NoReturn:
    """Report the whole script as one test that cannot run here."""
    print(f"TAP version 13\n1..1\nok 1 {name} # SKIP {why}")
    sys.exit()


def main(
    names: dict[str, Any],
    only: Collection[str] = (),
    guard: Guard = contextlib.nullcontext,
) -> NoReturn:
    """Run the tests among a module's globals, or only some, each inside guard()."""
    tests = [name[5:] for name in names if name.startswith("test_")]
    tests = [name for name in tests if name in only or not only]
    print(f"TAP version 13\n1..{len(tests)}", flush=True)
    failed = False
    for number, name in enumerate(tests, 1):
        verdict, note = run_test(names[f"test_{name}"], guard)
        failed |= verdict != "ok"
        print(f"{verdict} {number} {name}{note}", flush=True)
    sys.exit(int(failed))
