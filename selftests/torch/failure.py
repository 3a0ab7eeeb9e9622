# SPDX-License-Identifier: MIT
"""Timeouts, aborts, signals, deaths, shutdown and fork."""

import functools
import operator
import os
import signal
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from conformance import strided
from jobs import fork, job, raises, status_of, until
from torch.distributed import DistBackendError


def blocking(tensor, group):
    options = dist.AllreduceOptions()
    options.asyncOp = False
    return functools.partial(group.allreduce, [tensor], options)


# Each starts what it must, and gives a wait that runs no Python.
WAITS = {
    "blocking": blocking,
    "work": lambda tensor, group: group.allreduce([tensor]).wait,
    "receive": lambda tensor, group: dist.irecv(tensor, 1, group).wait,
    "future": lambda tensor, group: group.allreduce([tensor]).get_future().wait,
}


def backend_of(group):
    return group._get_backend(torch.device("cpu"))


def during(wait, action):
    """No bytecode runs between the release and the wait, so no signal handler does."""
    gate = threading.Lock()
    gate.acquire()
    threading.Thread(target=lambda: gate.acquire() and action()).start()
    list(map(operator.call, [gate.release, wait]))


def once(condition, action):
    threading.Thread(target=lambda: until(condition) or action()).start()


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def each_wait_with_rank_1_late(me, stop, pattern):
    """@stop ends rank 0's wait. Rank 1 then fails, and writes nothing to rank 0."""
    for name, start in WAITS.items():
        group, tensor = dist.new_group(), torch.ones(1000)
        if me.rank:
            me.hear(name)
            with raises(DistBackendError, pattern):
                dist.all_reduce(tensor, group=group)
        else:
            stop(group, functools.partial(start, tensor, group))
            me.tell(name)
        dist.barrier()
        assert me.rank or tensor.eq(1).all()


@job(2)
def test_a_timeout_names_the_late_rank(me):
    def stop(group, start):
        group.set_timeout(timedelta(milliseconds=100))
        with raises(RuntimeError, "zcoll: .*timed out waiting for .*rank 1"):
            start()()

    each_wait_with_rank_1_late(me, stop, "timed out")
    if me.rank:
        me.hear("gave up")
    else:
        with raises(DistBackendError, "monitoredBarrier.*\n.*waiting for rank 1"):
            dist.group.WORLD.monitored_barrier(timedelta(milliseconds=100))
        me.tell("gave up")


@job(2)
def test_an_abort_from_another_thread_ends_every_wait(me):
    def stop(group, start):
        with raises(RuntimeError, "rank 0 aborted"):
            during(start(), group.abort)

    each_wait_with_rank_1_late(me, stop, "rank 0 aborted")


@job(2)
def test_ctrl_c_ends_every_wait(me):
    def stop(group, start):
        with raises(KeyboardInterrupt):
            try:
                during(start(), ctrl_c)
            finally:
                # After a future's error, Python has yet to run its handler.
                time.sleep(0)

    each_wait_with_rank_1_late(me, stop, "aborted")


@job(2)
def test_a_handler_that_returns_does_not_end_the_wait(me):
    def handler(*_):
        with raises(DistBackendError, "signal handler"):
            dist.barrier()
        me.tell("handled")

    if me.rank:
        me.hear("handled")
    else:
        signal.signal(signal.SIGINT, handler)
        once(backend_of(dist.group.WORLD)._get_sequence_number_for_group, ctrl_c)
    dist.all_reduce(tensor := torch.ones(1))
    assert tensor.item() == 2


@job(3, init=False)
def test_init_names_absent_ranks_and_answers_ctrl_c(me):
    if me.rank == 1:
        me.hear("gave up")
        store = dist.FileStore(f"{me.folder}/store", -1)
        before = len(store.list_keys())
        with raises(KeyboardInterrupt):
            once(lambda: len(store.list_keys()) > before, ctrl_c)
            me.init()
    elif me.rank == 0:
        with raises(DistBackendError, "init: timed out .* waiting for rank 1, 2"):
            me.init(timeout=timedelta(milliseconds=100))
        me.tell("gave up")


@job(2)
def test_a_dead_rank_fails_calls_works_and_futures(me):
    if me.rank:
        me.hear("waiting")
        os._exit(0)
    work = dist.all_reduce(strided(torch.ones(4)), async_op=True)
    future = work.get_future()
    me.tell("waiting")
    for wait in future.wait, work.wait, work.result, dist.barrier:
        with raises(RuntimeError, r"zcoll: .*rank 1 \(pid \d+\) died"):
            wait()
    assert work.is_completed()


@job(2)
def test_ranks_that_disagree_all_learn_why(me):
    with raises(DistBackendError, "disagree on count: rank 0 has 1, rank 1 has 2"):
        dist.all_reduce(torch.ones(1 + me.rank))


@job(2)
def test_shutdown_finishes_collectives_and_gives_up_receives(me):
    group, spare, tensor = dist.new_group(), dist.new_group(), strided(torch.ones(9))
    if me.rank:
        me.hear("started")
    dist.all_reduce(tensor, group=group, async_op=True)
    me.tell("started")
    dist.destroy_process_group(group)
    assert tensor.eq(2).all()
    with raises(DistBackendError, "shut down"):
        group.allreduce([tensor])
    if not me.rank:
        never = dist.irecv(tensor, 1, spare)
        dist.destroy_process_group(spare)
        with raises(DistBackendError, "cancelled"):
            never.wait()
    dist.barrier()


@job(2)
def test_a_forked_child_cannot_use_or_harm_the_group(me):
    def child():
        for use in dist.barrier, work.wait:
            with raises(DistBackendError, "forked"):
                use()
        dist.destroy_process_group()
        dist.init_process_group("zcoll", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()

    if me.rank:
        me.hear("forked")
    work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
    if not me.rank:
        assert status_of(fork(child)) == 0
        me.tell("forked")
    assert work.wait() and tensor.item() == 2
