# SPDX-License-Identifier: MIT
"""Give selftests/run some shell scripts, and check what it counts."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

PASS = "echo 1..1; echo ok 1 a"


def expect(counts, *scripts, place="host", options=()):
    with tempfile.TemporaryDirectory() as folder:
        programs = [Path(folder, str(n)) for n in range(len(scripts))]
        for program, script in zip(programs, scripts, strict=True):
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)
        run = subprocess.run(
            ["selftests/run", *options, "--on", place, *programs],
            env={**os.environ, "BUILD_DIR": folder},
            capture_output=True,
            text=True,
            timeout=60 if place == "host" else None,
            check=False,
        )
    line = "{} passed, {} failed, {} skipped".format(*counts)
    assert re.findall(r"(?m)^\s*\d+ passed, .*", run.stdout) == [line], run
    assert run.stdout.endswith(line + "\n"), run
    assert run.returncode == bool(counts[1]), run
    return run.stdout
