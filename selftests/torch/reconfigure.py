# SPDX-License-Identifier: MIT
"""Reconfiguring a group, which PyTorch has from 2.14."""

import os
import signal

import torch.distributed as dist
from jobs import fork, job, raises, status_of
from membership import SHORT, each_backend, mean_rank, members, with_ddp
from torch.distributed import DistBackendError


def reconfigure(me, uuid, ranks, kind=list):
    me.store.set(f"handle {uuid} {me.rank}", dist._get_reconfigure_handle())
    handles = kind(me.store.get(f"handle {uuid} {rank}").decode() for rank in ranks)
    assert dist._reconfigure(uuid, handles).wait()
    assert members(me, dist.group.WORLD) == (ranks if kind is list else sorted(ranks))
    assert dist.get_world_size() == len(ranks)


@each_backend(3, "zcoll", "gloo", enable_reconfigure=True)
def test_reconfiguring_drops_and_takes_in_ranks(me):
    assert dist._supports_reconfigure()
    with raises(DistBackendError, "until it is reconfigured"):
        dist.barrier()
    if me.rank < 2:
        reconfigure(me, 1, [1, 0])
        assert dist.get_rank() == 1 - me.rank
    reconfigure(me, 2, [2, 1, 0], set)
    model = with_ddp()
    for _ in range(2):
        assert mean_rank(me, model) == 1
    dist.barrier()
    if me.rank == 1:
        os._exit(0)
    with raises(DistBackendError, "rank 1"):
        dist.barrier()
    reconfigure(me, 3, [2, 0])
    assert mean_rank(me, model) == 1


@job(2, init=False)
def test_a_new_process_replaces_a_killed_one(me):
    def killed():
        me.init()
        dist.barrier()
        os.kill(os.getpid(), signal.SIGKILL)

    if me.rank:
        assert status_of(fork(killed)) == -signal.SIGKILL
        me.init(enable_reconfigure=True)
    else:
        me.init()
        with raises(DistBackendError, "rank 1 .*died"):
            dist.barrier()
            dist.barrier()
    reconfigure(me, 1, [0, 1])
    assert dist.group.WORLD._get_sequence_number_for_group() == 1


@each_backend(2, "zcoll")
def test_a_failed_reconfiguration_leaves_the_group_as_it_was(me):
    handles = [None, None]
    dist.all_gather_object(handles, mine := dist._get_reconfigure_handle())
    for given, why in (
        ([mine, mine], "twice"),
        ([mine, "gloo:1:-1:1:"], "not a handle"),
        ([handles[1 - me.rank]], "not among"),
        ([], "not among"),
    ):
        with raises(ValueError, why):
            dist._reconfigure(1, given)
    # They disagree on the uuid.
    with raises(DistBackendError, f"timed out .* rank {1 - me.rank}"):
        dist._reconfigure(me.rank, handles, timeout=SHORT)
    assert members(me, dist.group.WORLD) == [0, 1]
