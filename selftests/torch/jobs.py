# SPDX-License-Identifier: MIT
"""Jobs whose ranks are forked from the test, which so imports torch only once."""

import contextlib
import faulthandler
import functools
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from datetime import timedelta
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))
os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")

import harness  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

harness.WATCHDOG = 150
WATCHDOG = 140  # a rank's, which prints where it is
TIMEOUT = timedelta(seconds=120)


class Rank:
    """@store is the test's own way between the ranks."""

    def __init__(self, rank, size, folder):
        self.rank, self.size, self.folder = rank, size, Path(folder)
        self.store = dist.FileStore(f"{folder}/side", -1)

    def init(self, backend="zcoll", **options):
        options.setdefault("timeout", TIMEOUT)
        if "init_method" not in options:
            options.setdefault("store", dist.FileStore(f"{self.folder}/store", -1))
        dist.init_process_group(
            backend, rank=self.rank, world_size=self.size, **options
        )

    def tell(self, news):
        self.store.set(news, "1")

    def hear(self, news):
        until(lambda: self.store.check([news]))


def until(condition):
    while not condition():
        time.sleep(0.005)


@contextlib.contextmanager
def raises(kind, pattern=""):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"no {pattern!r} in: {error}"
    else:
        raise AssertionError(f"no {kind.__name__} with {pattern!r}")


def same(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (got, wanted)
    got, wanted = (
        tensor.detach().resolve_conj().resolve_neg().reshape(-1)
        for tensor in (got, wanted)
    )
    if got.dtype.itemsize == 1:
        got, wanted = got.view(torch.uint8), wanted.view(torch.uint8)
    assert got.tolist() == wanted.tolist(), f"got {got}, wanted {wanted}"


def moved(group=None):
    """The paths that have carried data to this rank."""
    import zcoll

    stats = zcoll.stats(group)
    return {path for path, count in stats.items() if count} - {"calls", "remote"}


def fork(function):
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def run_rank(function, rank, init):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(WATCHDOG)
    if init:
        rank.init()
    function(rank)
    if dist.is_initialized():
        dist.destroy_process_group()


def job(size, init=True):
    """Makes a test of a function that each rank runs. The first failure ends it."""

    def decorate(function):
        @functools.wraps(function)
        def test():
            with tempfile.TemporaryDirectory() as folder:
                running = {
                    fork(lambda n=n: run_rank(function, Rank(n, size, folder), init)): n
                    for n in range(size)
                }
                try:
                    while running:
                        time.sleep(0.005)
                        for pid in list(running):
                            ended, status = os.waitpid(pid, os.WNOHANG)
                            if ended:
                                rank = running.pop(pid)
                                assert not status, f"rank {rank}: status {status:#x}"
                finally:
                    for pid in running:
                        os.kill(pid, signal.SIGKILL)
                        os.waitpid(pid, 0)

        return test

    return decorate
