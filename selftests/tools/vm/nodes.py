#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Several guests: their network, their control files, and how results count."""

import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

import tap
from counting import PASS, expect


def test_three_nodes():
    options = ["--nodes", "3", "--rails", "2", "--dma"]
    run = subprocess.run(
        ["tools/vm/run", *options, "--", "selftests/tools/vm/node"],
        capture_output=True,
        text=True,
        check=False,
    )
    facts = ["node0: left 2", "node1: left 1, ended node yes"]
    facts += ["node1: cut no", "node1: mended yes"]
    for n in range(2):
        each = (f"rank {n} of 3, root 10.77.0.1", "whole line", "IPv6 yes")
        facts += [f"node{n}: {fact}" for fact in each]
    # Node 2 is killed, which may lose its last lines.
    lines = [line for line in run.stdout.splitlines() if line[:5] != "node2"]
    assert sorted(lines) == sorted(facts), run
    assert "vm: node2: killed on request\n" in run.stderr, run
    assert "vm: node1: exit status 7\n" in run.stderr, run
    assert run.returncode == 7, run


def test_cases_count_once():
    """The last program needs a second boot, since the one before kills a node."""
    on_node1 = '[ "$ZCOLL_RANK" = 0 ] ||'
    output = expect(
        (4, 3, 1),
        f"echo 1..2; echo ok 1 a; {on_node1} printf 'not '; echo ok 2 b",
        f"echo 1..1; printf 'ok 1 a'; {on_node1} echo ' # SKIP why'",
        f"{PASS}; {on_node1} exit 3",
        f"""{on_node1} {{
            echo '<4>WARNING: planted' >/dev/kmsg; echo kill >$VM_CONTROL; sleep 50
        }}; {PASS}""",
        f"busybox ping -c 1 -W 60 node1 && {PASS}",
        place="6.12x2",
    )
    for line in ("not ok 2 b", "exit status 3", "the kernel reported a fault"):
        assert f"node1: {line}" in output, output
        assert f"node0: {line}" not in output, output


tap.main(globals())
