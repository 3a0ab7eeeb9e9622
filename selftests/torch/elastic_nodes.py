# SPDX-License-Identifier: MIT
"""Ranks of a DDP run across nodes are killed and replaced."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

import cluster  # noqa: E402


def test_replaced_ranks_change_no_parameter_across_nodes():
    from elastic import ends_as_undisturbed, learn

    def on_node(me, life, deaths):
        with open(f"/run/netns/{cluster.NODES[me.rank // 2]}") as node:
            os.setns(node, os.CLONE_NEWNET)
        paths = learn(me, life, deaths)
        assert me.rank != 2 or paths == {"tcp"}, paths

    ends_as_undisturbed(on_node, {(0, 0, 2, "in"), (2, 0, 4, "before")}, [1, 0, 1])


cluster.harness.WATCHDOG = 150
cluster.main(globals())
