# SPDX-License-Identifier: MIT
"""Asynchronous calls: progress, order, futures, channels and the profiler."""

import gc
import threading
from datetime import timedelta

import torch
import torch.distributed as dist
from conformance import exercise, strided
from jobs import job, moved, raises, until


@job(2)
def test_work_finishes_without_a_wait(me):
    tensor = strided(torch.ones(1000))
    if me.rank:
        me.hear("started")
    work = dist.all_reduce(tensor, async_op=True)
    if not me.rank:
        assert not work.is_completed()
        with raises(dist.DistBackendError, "timed out after 20 ms"):
            work.wait(timedelta(milliseconds=20))
        me.tell("started")
    until(work.is_completed)
    assert tensor.eq(2).all() and work.result()[0] is tensor
    assert work.get_future().value()[0] is tensor


@job(2)
def test_calls_that_are_waited_for_at_once_run_on_the_caller(me):
    def sum_is_done_on_return():
        work = dist.all_reduce(tensor.fill_(1), async_op=True)
        done = work.is_completed()
        work.wait()
        assert tensor.eq(2).all() and work.get_future().value()[0] is tensor
        return done

    tensor, streak, least = strided(torch.ones(1000)), 0, torch.zeros(1)
    while least < 8:
        streak = streak + 1 if sum_is_done_on_return() else 0
        dist.all_reduce(least.fill_(streak), dist.ReduceOp.MIN)
    # Such a call still returns when its peer is late.
    if me.rank:
        me.hear("returned")
    work = dist.all_reduce(tensor, async_op=True)
    me.tell("returned")
    until(work.is_completed)
    assert tensor.eq(4).all() and moved() == {"shm"}


@job(2)
def test_dropped_tensors_and_works_stay_alive(me):
    outputs = [torch.zeros(1 << 19) for _ in range(4)]
    if me.rank:
        me.hear("dropped")
    for output in outputs:
        given = torch.full((1 << 18,), me.rank + 1.0)
        dist.all_gather_single(output, given, async_op=True)
        given.set_()
    gc.collect()
    litter = [torch.zeros(1 << 18) for _ in range(8)]
    me.tell("dropped")
    dist.barrier()
    assert all(output.sum() == 3 << 18 for output in outputs) and litter


@job(2, init=False)
def test_calls_on_one_tensor_keep_their_order(me):
    import zcoll

    me.init()
    for channels in 1, 3:
        group = dist.new_group(pg_options=zcoll.Options(channels=channels))
        for lay in torch.clone, strided:
            tensor = lay(torch.ones(50_000))
            for _ in range(5):
                dist.all_reduce(tensor, group=group, async_op=True)
            dist.all_reduce(tensor, group=group)
            assert tensor.eq(64).all(), tensor


@job(2)
def test_callbacks_run_in_order_and_may_call_and_wait(me):
    def again(future):
        tensor = future.value()[0]
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
        return dist.all_reduce(tensor, async_op=True).get_future().wait()[0]

    def hold_back(count, news):
        """Works that rank 0 sees unfinished, until it tells the news."""
        if me.rank:
            me.hear(news)
        works = [dist.all_reduce(torch.ones(1), async_op=True) for _ in range(count)]
        return works, [work.get_future() for work in works]

    chained = hold_back(1, "chain")[1][0].then(again)
    me.tell("chain")
    assert chained.wait().item() == 16

    works, (first, second) = hold_back(2, "later")
    waiting = first.then(lambda _: second.wait()[0])
    me.tell("later")
    assert waiting.wait().item() == 2

    # A wait covers the future's value, but not its callbacks.
    works, (future,) = hold_back(1, "slow")
    released = threading.Event()
    slow = future.then(lambda _: me.rank or released.wait())
    failing = future.then(lambda _: 1 / 0)
    me.tell("slow")
    assert works[0].wait() and future.done()
    released.set()
    assert slow.wait()
    with raises(RuntimeError, "ZeroDivisionError"):
        failing.wait()


@job(2)
def test_a_wait_releases_the_gil(me):
    if me.rank:
        me.hear("ran")
        dist.barrier()
        return
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))

    def meanwhile():
        until(backend._get_sequence_number_for_group)
        me.tell("ran")

    threading.Thread(target=meanwhile).start()
    dist.barrier()


@job(2, init=False)
def test_channels_take_turns(me):
    import zcoll

    me.init(pg_options=zcoll.Options(channels=3, paths="shm"))
    exercise(me, torch.float32, strided, async_op=True)
    before = zcoll.stats()["calls"]
    tensors = [torch.full((1 << 18,), float(n)) for n in range(7)]
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    assert all(tensor.eq(2 * n).all() for n, tensor in enumerate(tensors))
    assert zcoll.stats()["calls"] == before + 7 and moved() == {"shm"}
    # An error names the channel that had the turn.
    group = dist.new_group(pg_options=zcoll.Options(channels=2))
    dist.barrier(group)
    with raises(dist.DistBackendError, "channel 1"):
        dist.all_reduce(torch.ones(1 + me.rank), group=group)
    with raises(dist.DistBackendError, "disagree on channels"):
        dist.new_group(pg_options=zcoll.Options(channels=1 + me.rank))
    with raises(ValueError, "channels is 0"):
        zcoll.Options(channels=0)


@job(2)
def test_the_profiler_names_works(me):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3))
        dist.broadcast(torch.ones(5), 0, async_op=True).wait()
    events = profile.function_events
    assert [(e.name, e.input_shapes) for e in events if "zcoll" in e.name] == [
        ("zcoll:all_reduce", [[3]]),
        ("zcoll:broadcast", [[5]]),
    ]
