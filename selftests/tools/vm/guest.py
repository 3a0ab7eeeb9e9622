#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""tools/vm/run must pass a command through unchanged, and miss no fault.

A boot takes seconds, so one guest serves several assertions.
"""

import os
import re
import select
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

import tap

RUN = Path("tools/vm/run").resolve()
BUILD = Path(os.environ.get("BUILD_DIR", "build")).resolve()


def vm(*arguments, **options):
    return subprocess.run(
        [RUN, *arguments], capture_output=True, check=False, **options
    )


def test_command_passes_through():
    words = [b"a b", b"", b'it\'s "$x" `y` \\*', b"two\nlines", b"--", b"\xff"]
    data = os.urandom(1 << 20)
    script = """
        printf '%s\\0' "$@" "$ZCOLL_TIMEOUT" "$PWD" "$(id -u)" "$(ulimit -l)" \\
            "$(stat -c %a /dev/zcoll)" "$(unshare -r id -u)" >&2
        rmmod zcoll && insmod "$MODULE_PATH" && cat data && rm data
        sleep 1000 </dev/zcoll &
        exit 42
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "data").write_bytes(data)
        env = {**os.environ, "ZCOLL_TIMEOUT": "7 s"}
        run = vm("--", "sh", "-c", script, "sh", *words, cwd=folder, env=env)
        assert Path(folder, "data").exists(), "the guest changed a host file"
    facts = [b"7 s", folder.encode(), b"0", b"unlimited", b"666", b"0", b""]
    assert run.stderr.split(b"\0") == words + facts, run.stderr
    assert run.stdout == data
    assert run.returncode == 42


def test_the_module_needs_no_rdma_core():
    """A guest without a network has loaded none of it."""
    script = """
        ZCOLL_PATHS=pin ZCOLL_STATS=1 "$0" run -n 2 -- "$0" bench -b 256K -e 256K -n 1
        "$0" info >/dev/null
        echo "modules: $(cut -d ' ' -f 1 /proc/modules | xargs)"
        nm --undefined-only "$MODULE_PATH"
    """
    run = vm("--", "sh", "-ec", script, BUILD / "bin/zcoll", text=True)
    assert run.returncode == 0, run
    assert len(re.findall(r"rank [01]: .* pin=[1-9]", run.stderr)) == 2, run
    modules = re.findall(r"(?m)^modules: (.*)", run.stdout)[0].split()
    assert "zcoll" in modules and not {"ib_core", "zcoll_rdma"} & {*modules}, modules
    assert " U misc_register" in run.stdout, run
    assert not re.findall(r" U _*(?:ib|iw|rdma|rdmacg|zcoll)_\w+", run.stdout)


def test_kernel_warning_fails():
    run = vm("--", "sh", "-c", "echo '<4>WARNING: planted' >/dev/kmsg")
    assert run.returncode == 125, run
    assert b"WARNING: planted" in run.stderr, run


def test_timeout():
    run = vm("--timeout", "1", "--", "sleep", "1000")
    assert run.returncode == 124, run


# A Python that was built for an old C library, as conda's is, lacks these.
OLD_PYTHON = f"""
import os, runpy, sys
for name in "memfd_create", "pidfd_open", "eventfd", "copy_file_range":
    vars(os).pop(name, None)
sys.path.insert(0, {str(RUN.parent)!r})
runpy.run_path({str(RUN)!r}, run_name="__main__")
"""


def test_starts_on_any_python_and_kill_leaves_no_qemu():
    argv = [sys.executable, "-c", OLD_PYTHON, "--", "sleep", "1000"]
    with subprocess.Popen(argv) as run:
        find = ["pgrep", "-P", str(run.pid), "qemu"]
        while not (
            pid := subprocess.run(find, capture_output=True, check=False).stdout
        ):
            assert run.poll() is None
        qemu = os.pidfd_open(int(pid))
        run.kill()
    assert select.select([qemu], [], [], 10)[0]


def test_bad_usage_is_refused():
    for arguments, complaint in (
        (["--kernel", "2.6", "--", "true"], b"2.6"),
        (["--bogus", "2", "--", "true"], b"--bogus is not supported"),
        (["--nodes", "0", "--", "true"], b"--nodes must be from 1"),
        (["--rails", "2", "--", "true"], b"need --nodes"),
        (["--kernel", "arm64", "--nodes", "2", "--", "true"], b"no network"),
        (["true"], b"after --"),
    ):
        run = vm(*arguments)
        assert run.returncode == 2 and complaint in run.stderr, run


tap.main(globals())
