# SPDX-License-Identifier: MIT
"""Jobs whose ranks are forked from the test, and join by a root id."""

import contextlib
import functools
import os
import re
import signal
import sys
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))
os.environ["OMP_NUM_THREADS"] = "1"

import harness  # noqa: E402
import numpy as np  # noqa: E402
import zcoll  # noqa: E402


class Exported:
    """An array that speaks DLPack only."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@contextlib.contextmanager
def raises(kind, pattern="", errno=None):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"no {pattern!r} in: {error}"
        assert errno is None or error.errno == errno, (error.errno, error)
    else:
        raise AssertionError(f"no {kind.__name__} with {pattern!r}")


def same(got, wanted):
    assert np.array_equal(got, wanted), f"got {got}, wanted {wanted}"


def moved(comm):
    """The paths that have carried data to this rank."""
    return {path for path, count in comm.stats().items() if count} - {"calls", "remote"}


def fork(function):
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        signal.alarm(harness.WATCHDOG)
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def job(size, **options):
    """Makes a test of a function that each rank runs on its communicator."""

    def decorate(function):
        def run(root, rank):
            with zcoll.init(root, rank, size, **options) as comm:
                function(comm)

        @functools.wraps(function)
        def test():
            root = zcoll.create_id()
            pids = [fork(functools.partial(run, root, rank)) for rank in range(size)]
            statuses = [status_of(pid) for pid in pids]
            assert statuses == [0] * size, statuses

        return test

    return decorate
