# SPDX-License-Identifier: MIT
"""Unusual programs that work on Gloo. Each runs there too, and must give the same."""

import functools
import os
import time
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from conformance import strided, values
from jobs import fork, job, moved, raises, same, status_of
from torch.distributed import ReduceOp
from torch.distributed._shard import sharded_tensor, sharding_spec

SHORT = timedelta(milliseconds=100)
LONG = timedelta(seconds=60)

warnings.filterwarnings("ignore", "Please use DTensor")


def like_gloo(size):
    """Makes a test of a program that yields its results in a group."""

    def decorate(program):
        @job(size)
        @functools.wraps(program)
        def test(me):
            theirs = list(program(me, dist.new_group(backend="gloo")))
            ours = list(program(me, dist.group.WORLD))
            assert theirs and moved()
            for got, wanted in zip(ours, theirs, strict=True):
                same(got, wanted)

        return test

    return decorate


@like_gloo(3)
def test_outputs_that_overlap(me, group):
    for count, async_op in (4, False), (5000, True):
        mine = values(me.rank, shape=(count,))
        options = {"group": group, "async_op": async_op}
        for step in 0, 1, -1:
            whole = torch.zeros(count + 4)
            outputs = [whole[2 + step * rank :][:count] for rank in range(3)]
            work = dist.all_gather(outputs, mine, **options)
            assert not async_op or work.wait()
            yield whole
        once, twice = torch.zeros(count), torch.zeros(count)
        dist.gather(mine, None if me.rank else [twice, once, twice], 0, group)
        yield torch.cat([once, twice])
        dist.all_to_all([twice, twice, once], [mine, mine + 1, mine + 2], group)
        yield torch.cat([once, twice])
        group.allreduce_coalesced([mine, mine]).wait()
        yield mine


@like_gloo(2)
def test_expanded_outputs(me, group):
    def expanded():
        """With room for what Gloo writes past it."""
        return values(me.rank, shape=(3,)).repeat(2)[:3].expand(2, 3)

    dist.all_reduce(total := expanded(), group=group)
    dist.broadcast(copy := expanded(), 1, group, async_op=True).wait()
    yield from (total, copy)


@like_gloo(2)
def test_ranks_that_copy_as_different_dtypes(me, group):
    def view(tensor):
        return tensor.view(torch.uint8) if me.rank else tensor

    mine, other = values(me.rank, shape=(6,)), 1 - me.rank
    dist.broadcast(view(copy := mine.clone()), 0, group)
    dist.all_gather_single(view(whole := torch.zeros(12)), view(mine), group)
    dist.all_to_all_single(view(swapped := torch.zeros(6)), view(mine), group=group)
    halves = None if me.rank else list(mine.chunk(2))
    dist.scatter(view(half := torch.zeros(3)), halves, 0, group)
    blocks = None if me.rank else list(gathered := torch.zeros(2, 6))
    dist.gather(view(mine), blocks, 0, group)
    sending = dist.isend(view(mine), other, group)
    dist.recv(view(letter := torch.zeros(8)), other, group)
    sending.wait()
    yield from (copy, whole, swapped, half, letter, mine if me.rank else gathered)


@like_gloo(2)
def test_ranks_that_mix_list_and_flat_forms(me, group):
    mine = values(me.rank, shape=(4,))
    whole, swapped = torch.zeros(8), torch.zeros(4)
    if me.rank:
        dist.all_gather_single(whole, mine, group)
        dist.all_to_all_single(swapped, mine, group=group)
    else:
        dist.all_gather(list(whole.chunk(2))[::-1], mine, group)
        dist.all_to_all(list(swapped.chunk(2)), list(mine.chunk(2)), group)
    yield from (whole, swapped)


@like_gloo(2)
def test_several_tensors_on_a_rank(me, group):
    def mine():
        return [values(3 * me.rank + i, torch.int32, (50,)) for i in range(3)]

    ops = ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX
    for op in *ops, ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR:
        group.allreduce(tensors := mine(), op).wait()
        yield from tensors
    options = dist.BroadcastOptions()
    options.rootRank, options.rootTensor = 1, 2
    group.broadcast(tensors := mine(), options).wait()
    yield from tensors
    outputs = torch.zeros(3, 6, 50, dtype=torch.int32)
    group.allgather([list(row) for row in outputs], mine()).wait()
    yield outputs


def sparse(rank, dtype, sparse_dim):
    """Not coalesced. Rank 0 has no entries."""
    indices = values(rank, torch.int64, (sparse_dim, 5 * rank))
    entries = values(rank, dtype, (5 * rank, *(4, 4, 4)[sparse_dim:]))
    return torch.sparse_coo_tensor(indices, entries, (4, 4, 4), check_invariants=True)


@like_gloo(3)
def test_sparse_allreduce(me, group):
    dtypes = torch.float32, torch.int64, torch.bfloat16
    for sparse_dim, dtype in enumerate(dtypes, 1):
        tensors = [sparse(me.rank, dtype, sparse_dim) for _ in range(4)]
        dist.all_reduce(tensors[0], group=group)
        dist.all_reduce(tensors[1], group=group, async_op=True).get_future().wait()
        group.allreduce(tensors[2:]).wait()
        for tensor in tensors:
            yield from (tensor.indices(), tensor.values())
    dist.all_reduce(empty := sparse(0, torch.float32, 2), group=group)
    yield empty.to_dense()


@job(2, init=False)
def test_a_sparse_allreduce_keeps_its_place_and_holds_up_no_caller(me):
    import zcoll

    me.init()
    for channels in 1, 2:
        group = dist.new_group(pg_options=zcoll.Options(channels=channels))
        tensors = [torch.eye(3).to_sparse(), strided(torch.ones(5000))]
        tensors += [torch.eye(2).to_sparse(), torch.ones(7)]
        wanted = [2 * tensor.to_dense() for tensor in tensors]
        # Rank 0 starts all before rank 1 starts any, and rank 1 blocks in each.
        if me.rank:
            me.hear(f"started {channels}")
        works = [dist.all_reduce(t, group=group, async_op=not me.rank) for t in tensors]
        if not me.rank:
            with raises(ValueError, "rank 2"):
                dist.broadcast(torch.ones(1), group=group, group_src=2, async_op=True)
            me.tell(f"started {channels}")
            assert all(work.wait() for work in reversed(works))
        for tensor, total in zip(tensors, wanted, strict=True):
            same(tensor.to_dense(), total)
        for _ in range(3):
            work = dist.all_reduce(tensors[0], group=group, async_op=True)
        assert work.wait() and moved(group) == {"shm"}
        same(tensors[0].to_dense(), 16 * torch.eye(3))


@job(2)
def test_sparse_allreduces_that_fail(me):
    for async_op in False, True:
        with raises(Exception, "^zcoll: ranks disagree on a sparse tensor's type"):
            tensor = torch.eye(2 + me.rank).to_sparse()
            dist.all_reduce(tensor, async_op=async_op).wait()
    if me.rank:
        me.hear("started")
        os._exit(0)
    tensors = torch.eye(2).to_sparse(), torch.ones(2), torch.eye(2).to_sparse()
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    me.tell("started")
    for work in works:
        with raises(dist.DistBackendError, "rank 1 .* died"):
            work.wait()


@like_gloo(2)
def test_ddp_with_sparse_embeddings(me, group):
    """Rank 0 runs out of inputs first, and then answers with empty gradients."""
    for option in None, "gradient_as_bucket_view", "find_unused_parameters":
        torch.manual_seed(0)
        layers = torch.nn.Embedding(9, 4, sparse=True), torch.nn.Linear(4, 1)
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Sequential(*layers),
            process_group=group,
            **{option: True} if option else {},
        )
        with model.join():
            for step in range(2 + me.rank):
                model.zero_grad()
                model(torch.tensor([step, 4 + me.rank])).sum().backward()
                assert layers[0].weight.grad.is_sparse
                yield from (weight.grad.to_dense() for weight in model.parameters())


@like_gloo(2)
def test_a_messages_time_runs_from_its_wait(me, group):
    other, letters = 1 - me.rank, torch.zeros(2, 1 << 18)
    dist.all_reduce(torch.ones(1), group=group)
    group.set_timeout(SHORT)
    if not me.rank:
        works = [dist.irecv(letters[0], other, group)]
        works += [dist.isend(torch.ones(1 << 18), other, group)]
        time.sleep(3 * SHORT.total_seconds())
        group.set_timeout(LONG)
        me.tell(f"slept {group.name()}")
        assert all(work.wait() for work in works)
        group.set_timeout(SHORT)
        assert dist.irecv(letters[1], other, group).wait(LONG)
    else:
        group.set_timeout(LONG)
        me.hear(f"slept {group.name()}")
        dist.send(torch.ones(1 << 18), other, group)
        dist.recv(letters[0], other, group)
        time.sleep(3 * SHORT.total_seconds())
        dist.send(torch.ones(4), other, group)
    group.set_timeout(LONG)
    dist.barrier(group)
    yield letters.sum(1)


@job(2)
def test_a_message_that_nobody_takes_still_times_out(me):
    def coalesced(group):
        with dist._coalescing_manager(group, torch.device("cpu"), True) as manager:
            dist.irecv(torch.ones(1), 1, group)
        manager.wait()

    for wait in (
        lambda group: dist.send(torch.ones(1 << 18), 1, group),
        lambda group: dist.irecv(torch.ones(1), 1, group).get_future().wait(),
        lambda group: dist.isend(torch.ones(1 << 18), 1, group) and None,
        coalesced,
    ):
        group = dist.new_group()
        group.set_timeout(SHORT)
        if not me.rank:
            try:
                wait(group)
            except RuntimeError as error:
                assert "timed out waiting for rank 1" in str(error), error
            dist.destroy_process_group(group)
        dist.barrier()
        if me.rank:
            with raises(dist.DistBackendError, "timed out waiting for rank 1"):
                dist.barrier(group)


@like_gloo(2)
def test_torchs_call_for_changing_a_timeout(me, group):
    dist.barrier(group)
    group.set_timeout(SHORT)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*only supported")
        dist.distributed_c10d._set_pg_timeout(LONG, group)
    time.sleep(3 * SHORT.total_seconds() * me.rank)
    dist.all_reduce(total := torch.ones(1), group=group)
    yield total


@job(3)
def test_a_rank_that_leaves_a_receive_behind_does_not_stop_the_others(me):
    if me.rank == 2:
        work = dist.irecv(torch.ones(1), 0)
        dist.destroy_process_group()
        me.tell("left")
        with raises(dist.DistBackendError, "cancelled"):
            work.wait()
        return
    me.hear("left")
    letter = torch.full((3,), me.rank)
    dist.send(letter, 0) if me.rank else dist.recv(letter, 1)
    assert letter.tolist() == [1] * 3


@job(2)
def test_ranks_that_leave_sends_behind_do_not_wait_for_each_other(me):
    for backend in "gloo", "zcoll":
        group = dist.new_group(backend=backend)
        works = [dist.isend(torch.ones(n), 1 - me.rank, group) for n in (1, 1 << 18)]
        dist.barrier()
        dist.destroy_process_group(group)
    with raises(dist.DistBackendError, "too long|destroyed"):
        works[1].wait()


@job(2, init=False)
def test_a_group_is_known_to_be_on_the_cpu(me):
    # Importing torch._dynamo may have registered this one.
    dist.Backend._plugins.pop("FAKE", None)
    me.init("cpu:zcoll")
    for group in dist.group.WORLD, dist.new_group(backend="zcoll"):
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(1, 1), process_group=group
        )
        model(torch.tensor([2.0 * me.rank])).backward()
        assert model.module.weight.grad.item() == 1 and moved(group) == {"shm"}
        assert group.name() == "zcoll"
        before = group._get_sequence_number_for_group()
        dist.barrier(group)
        assert group._get_sequence_number_for_group() == before + 1
        spec = sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu"])
        tensor = sharded_tensor.ones(spec, 4, process_group=group)
        assert len(tensor.local_shards()) == 1 - me.rank
        assert tensor.device == torch.device("cpu")
        assert tensor.to(torch.float64).dtype == torch.float64


@job(2)
def test_a_forked_child_has_its_own_copy_of_ddps_buckets(me):
    def child():
        assert grad.eq(1).all()
        grad.fill_(7)

    os.environ["DDP_DISABLE_COMM_MEM"] = "0"
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Linear(1 << 16, 1, bias=False), gradient_as_bucket_view=True
    )
    model(torch.ones(1 << 16)).backward()
    grad = model.module.weight.grad
    assert "map" in moved() and status_of(fork(child)) == 0
    assert grad.eq(1).all()
