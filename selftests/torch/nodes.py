# SPDX-License-Identifier: MIT
"""A job across nodes, whose store is on the first."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

import cluster  # noqa: E402


def test_collectives_and_subgroups_across_nodes():
    import torch
    import torch.distributed as dist
    from conformance import exercise, strided
    from jobs import job, moved

    @job(3, init=False)
    def run(me):
        with open(f"/run/netns/{cluster.NODES[me.rank // 2]}") as node:
            os.setns(node, os.CLONE_NEWNET)
        me.init(init_method="tcp://10.77.0.1:29500")
        exercise(me, torch.float32, shape=(100, 100))
        exercise(me, torch.bfloat16, strided, async_op=True)
        assert me.rank != 2 or moved() == {"tcp"}
        for ranks, path in ([0, 1], "shm"), ([1, 2], "tcp"):
            group = dist.new_group(ranks)
            if me.rank in ranks:
                dist.all_reduce(total := torch.tensor(me.rank), group=group)
                assert total == sum(ranks) and moved(group) == {path}
        part = dist.split_group(split_ranks=[[0, 2], [1]])
        dist.monitored_barrier(wait_all_ranks=True)
        if me.rank != 1:
            dist.all_reduce(total := torch.tensor(me.rank), group=part)
            assert total == 2 and moved(part) == {"tcp"}
            dist.shrink_group([1])
            dist.all_reduce(total)
            assert total == 4 and moved() == {"tcp"}
            dist.barrier()

    run()


cluster.harness.WATCHDOG = 150
cluster.main(globals())
