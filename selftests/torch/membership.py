# SPDX-License-Identifier: MIT
"""Splitting, merging and shrinking, by name and as a stand-in."""

import functools
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from jobs import TIMEOUT, job, moved, raises
from torch.distributed import DistBackendError, split_group
from torch.distributed.distributed_c10d import SHRINK_ABORT

SHORT = timedelta(milliseconds=200)
IS_2_13 = torch.__version__.startswith("2.13.")


def each_backend(size, *names, **options):
    """Makes a test that runs under each name. "gloo" is then a stand-in."""

    def decorate(function):
        @functools.wraps(function)
        def test():
            for name in names:
                job(size, init=False)(functools.partial(rank, name))()

        def rank(name, me):
            os.environ["ZCOLL_REPLACE_GLOO"] = "1"
            me.backend = name
            me.init(name, **options)
            function(me)

        return test

    return decorate


def members(me, group):
    """The test's ranks that are in @group, in its order, as told through zcoll."""
    ranks = [torch.zeros(1000, dtype=torch.int64) for _ in range(group.size())]
    group.allgather([ranks], [torch.full((1000,), me.rank)]).wait()
    assert group.size() == 1 or moved(group)
    assert ranks[group.rank()][0] == me.rank
    return [int(tensor[-1]) for tensor in ranks]


def with_ddp(group=None):
    return torch.nn.parallel.DistributedDataParallel(
        torch.nn.Linear(1, 1, bias=False), process_group=group
    )


def mean_rank(me, model):
    model.zero_grad()
    model(torch.tensor([float(me.rank)])).backward()
    return model.module.weight.grad.item()


@each_backend(4, "zcoll", "gloo", "cpu:gloo")
def test_split_group(me):
    # Ranks that have different numbers of groups must still agree on a name.
    dist.new_group([0])
    half = split_group(split_ranks=[[2, 0], [1, 3]], timeout=2 * TIMEOUT)
    wanted = [1, 3] if me.rank % 2 else [0, 2] if IS_2_13 else [2, 0]
    assert members(me, half) == dist.get_process_group_ranks(half) == wanted
    assert dist.get_backend(half) == me.backend
    assert half.name() == dist.group.WORLD.name()
    assert mean_rank(me, with_ddp(half)) == sum(wanted) / 2
    timeouts = [
        group._get_backend(torch.device("cpu")).options._timeout
        for group in (dist.group.WORLD, half)
    ]
    assert timeouts == [TIMEOUT, 2 * TIMEOUT]

    last = split_group(half, [[1]])
    if half.rank():
        assert members(me, last) == dist.get_process_group_ranks(last) == [me.rank]
    else:
        assert last is None if IS_2_13 else last == dist.GroupMember.NON_GROUP_MEMBER
    dist.destroy_process_group(half)
    assert members(me, dist.group.WORLD) == [0, 1, 2, 3]


@job(3)
def test_a_split_needs_only_its_members_and_names_one_that_stays_away(me):
    import zcoll

    for parts, why in ([[0, 1], [1]], "duplicate"), ([[3]], "rank 3"), ([[]], "empty"):
        with raises(ValueError, why):
            split_group(split_ranks=parts)
    parent = dist.new_group(pg_options=zcoll.Options(channels=2, paths="shm"))
    if me.rank == 1:
        with raises(DistBackendError, "timed out .* waiting for rank 2$"):
            parent.split_group([1, 2], timeout=SHORT)
    if me.rank:
        me.tell("gave up") if me.rank == 1 else me.hear("gave up")
        pair = parent.split_group([1, 2])
        dist.all_reduce(large := torch.ones(1 << 20), group=pair)
        assert large.eq(2).all() and moved(pair) == {"shm"}
    dist.barrier()


@each_backend(3, "zcoll", "gloo")
def test_merging_groups(me):
    part = split_group(split_ranks=[[0], [1, 2]])
    store = dist.FileStore(f"{me.folder}/merge", -1)
    whole = part.merge_remote_group(store, 3, TIMEOUT, "whole")
    assert sorted(members(me, whole)) == [0, 1, 2]


@each_backend(4, "zcoll", "gloo")
def test_shrinking_past_a_living_and_a_dead_rank(me):
    dist.barrier()
    if me.rank == 1:
        me.hear("done")
        return
    assert members(me, dist.shrink_group([1])) == [0, 2, 3]
    dist.barrier()
    if me.rank == 0:
        os._exit(0)
    with raises(DistBackendError, "rank 0"):
        dist.barrier()
    assert members(me, dist.shrink_group([0], shrink_flags=SHRINK_ABORT)) == [2, 3]
    assert (dist.get_rank(), dist.get_world_size()) == (me.rank - 2, 2)
    assert dist.get_backend() == dist.group.WORLD.name() == me.backend
    assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1]
    assert mean_rank(me, with_ddp()) == 2.5
    assert members(me, dist.new_group()) == [2, 3]
    me.tell("done")


@job(3)
def test_shrink_abort_frees_survivors_that_wait_for_a_stuck_rank(me):
    group = dist.new_group()
    if me.rank == 0:
        me.hear("done")
        return
    if me.rank == 1:
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        me.tell("waiting")
        with raises(DistBackendError, "rank 2 .*abort"):
            work.wait()
    me.hear("waiting")
    smaller = dist.shrink_group([0], group, SHRINK_ABORT)
    assert members(me, smaller) == dist.get_process_group_ranks(smaller) == [1, 2]
    me.tell("done")


@job(4)
def test_a_shrunk_subgroup_knows_its_global_ranks(me):
    group = dist.new_group([1, 2, 3])
    if me.rank > 1:
        smaller = dist.shrink_group([0], group)
        dist.broadcast(source := torch.tensor(me.rank), 2, smaller)
        assert (source.item(), dist.get_rank(smaller)) == (2, me.rank - 2)
    dist.barrier()
