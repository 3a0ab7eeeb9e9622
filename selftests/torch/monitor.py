# SPDX-License-Identifier: MIT
"""torch.distributed.monitored_barrier."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from failure import ctrl_c, during, once
from jobs import job, raises
from torch.distributed import DistBackendError, monitored_barrier

SHORT = timedelta(milliseconds=100)
LONG = timedelta(seconds=60)
REACHED = "Rank {} successfully reached monitoredBarrier, but received errors"


@job(3)
def test_a_monitored_barrier_waits_for_all_and_takes_no_message(me):
    letter = torch.zeros(1)
    receive = dist.irecv(letter, 1) if me.rank == 0 else None
    for late in range(3):
        if me.rank == late:
            time.sleep(0.02)
            me.tell(f"here {late}")
        monitored_barrier(timeout=LONG, wait_all_ranks=late == 1)
        assert me.store.check([f"here {late}"])
    if me.rank == 1:
        dist.send(torch.tensor([7.0]), 0)
    assert me.rank or (receive.wait() and letter.item() == 7)


def tell_once_sent(me, group, news):
    import zcoll

    once(lambda: zcoll.stats(group)["calls"], lambda: me.tell(news))


@job(4)
def test_a_monitored_barrier_names_the_late_ranks(me):
    for wait_all, named in (False, "Rank 1"), (True, "Ranks 1, 3"):
        group = dist.new_group()
        if me.rank == 0:
            # Rank 2's report has been sent, and a collective hangs.
            me.hear(f"reporting {wait_all}")
            dist.all_reduce(torch.ones(1), group=group, async_op=True)
            pattern = rf"\]: {named} failed to pass monitoredBarrier in 300 ms"
            with raises(DistBackendError, pattern):
                monitored_barrier(group, 3 * SHORT, wait_all)
            me.tell(f"failed {wait_all}")
        elif me.rank == 2:
            tell_once_sent(me, group, f"reporting {wait_all}")
            with raises(DistBackendError, REACHED.format(2) + ".*\n.*for .*rank"):
                monitored_barrier(group, SHORT, wait_all)
        else:
            me.hear(f"failed {wait_all}")
            with raises(DistBackendError, REACHED.format(me.rank)):
                monitored_barrier(group, SHORT, wait_all)


@job(3)
def test_a_monitored_barrier_blames_the_dead_rank_and_not_a_slow_one(me):
    dist.barrier()
    if me.rank == 2:
        os._exit(0)
    time.sleep(0.1 * me.rank)
    with raises(DistBackendError, REACHED.format(1) if me.rank else "Rank 2 failed"):
        monitored_barrier(timeout=LONG)


@job(2)
def test_a_monitored_barrier_without_time_and_under_ctrl_c(me):
    groups = dist.new_group(), dist.new_group()
    if me.rank == 0:
        with raises(DistBackendError, "Rank 0 timed out in monitoredBarrier"):
            monitored_barrier(groups[0], timedelta(0))
        with raises(KeyboardInterrupt):
            during(lambda: groups[1].monitored_barrier(LONG), ctrl_c)
    dist.barrier()
