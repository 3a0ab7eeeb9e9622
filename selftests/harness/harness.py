# SPDX-License-Identifier: MIT
"""Starts the commands that a test runs, in a clean environment, and ends them."""

import contextlib
import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import tap
from tap import Skip

BUILD = Path(os.environ.get("BUILD_DIR", "build")).resolve()
ZCOLL = str(BUILD / "bin/zcoll")
CORRUPT = {
    "LD_PRELOAD": str(BUILD / "selftests/harness/corrupt.so"),
    "ASAN_OPTIONS": "verify_asan_link_order=0",
}
QUICK = ["--iters", "1", "--warmup", "0"]
WATCHDOG = 60 * int(os.environ.get("TEST_SLOWDOWN") or 1)

OUTER_JOB = ("ZCOLL_", "OMPI_", "PMI", "SLURM_", "MASTER_", "RANK", "WORLD_SIZE")
for name in [name for name in os.environ if name.startswith(OUTER_JOB)]:
    del os.environ[name]
os.environ["ZCOLL_TIMEOUT"] = "30"
FIXED_TUNING = Path(__file__).resolve().parent.parent / "tuning/fixed"
os.environ["ZCOLL_TUNING"] = os.environ.get("TEST_TUNING") or str(FIXED_TUNING)
os.environ["LC_ALL"] = "C"

started = []
# For sanitizers: the MPI libraries leak, and are not instrumented.
SUPPRESSIONS = Path(__file__).resolve().parent.parent / "mpi/asan-suppressions"
BESIDE_MPI = {
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:"
    f"suppressions={SUPPRESSIONS}",
    "TSAN_OPTIONS": "die_after_fork=0:ignore_noninstrumented_modules=1",
}
# The hooks on madvise() take a lock in a thread that ThreadSanitizer has let go
# of, and PMIx would map its store at an address that the sanitizer forbids.
if "TSAN_OPTIONS" in os.environ:
    os.environ.update(
        UCX_MEM_EVENTS="no", OMPI_MCA_memory="^patcher", PMIX_MCA_gds="hash"
    )


def need(program):
    if not shutil.which(program):
        raise Skip(f"{program} is not installed")


def mpirun_of(mpi):
    """Debian's MPIs are installed, and the others are in the tools' cache."""
    if mpi in ("openmpi", "mpich"):
        need(f"mpirun.{mpi}")
        return f"mpirun.{mpi}"
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("TOOLS_CACHE") or home / "zcoll")
    if not (cache / mpi / "ready").exists():
        raise Skip(f"{mpi} is missing: 'make setup' needs micromamba for it")
    return cache / mpi / "env/bin/mpirun"


def start(*argv, env=None, **options):
    """Start a command in a process group that is killed when the test ends."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [str(word) for word in argv],
        env=os.environ | (env or {}),
        text=True,
        start_new_session=True,
        **{"stdin": pipe, "stdout": pipe, "stderr": pipe} | options,
    )
    started.append(process)
    return process


def finish(process, status=0, stdin=None):
    """Wait for it, check its exit status, and return its stdout and stderr."""
    out, err = process.communicate(stdin)
    assert process.returncode == status, (
        f"{process.args}: status {process.returncode}, not {status}\n{out}{err}"
    )
    return out, err


def run(*argv, status=0, stdin=None, **options):
    return finish(start(*argv, **options), status, stdin)


def ranks(count, *options):
    return [ZCOLL, "run", "-n", count, *options, "--"]


def bench(launcher, *options, **settings):
    """Run zcoll bench under a launcher, and return its JSON."""
    out, _ = run(*launcher, ZCOLL, "bench", "--json", *options, **settings)
    return json.loads(out)


class Terminal:
    """A command with a pseudo-terminal as its controlling terminal."""

    def __init__(self, *argv):
        self.fd, slave = pty.openpty()
        self.seen = ""
        self.process = start(
            *argv,
            env={"TERM": "xterm"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)),
        )
        os.close(slave)

    def type(self, text):
        os.write(self.fd, text.encode())

    def read(self):
        assert select.select([self.fd], [], [], WATCHDOG / 2)[0], self.seen
        try:
            text = os.read(self.fd, 65536).decode()
        except OSError:  # the other end is closed
            text = ""
        self.seen += text
        return text

    def expect(self, text, times=1):
        while self.seen.count(text) < times:
            assert self.read(), f"no {text!r} in {self.seen!r}"

    def finish(self, status=0):
        while self.read():
            pass
        assert self.process.wait() == status, (self.process.returncode, self.seen)
        os.close(self.fd)
        return self.seen


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def bark(*_):
    raise TimeoutError(f"the test ran for {WATCHDOG} s")


@contextlib.contextmanager
def watchdog() -> Iterator[None]:
    """Limit a test's time, and kill what it started and left running."""
    signal.alarm(WATCHDOG)
    try:
        yield
    finally:
        signal.alarm(0)
        while started:
            process = started.pop()
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def main(names):
    """Run the tests among a module's globals: all, or those on the command line."""
    signal.signal(signal.SIGALRM, bark)
    # A shell ignores these in its background jobs, and children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    tap.main(names, only=sys.argv[1:], guard=watchdog)
