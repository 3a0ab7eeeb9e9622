# SPDX-License-Identifier: MIT
"""Requests, threads, signals, forks and failures."""

import errno
import gc
import os
import signal
import sys
import threading
import time
import weakref

import numpy as np
import zcoll
from ranks import Exported, fork, harness, job, moved, raises, same, status_of


def ctrl_c_soon():
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()


@job(2)
def test_a_dropped_request_holds_its_buffers_until_it_ends(comm):
    if comm.rank:
        comm.recv_object(tag=1)
        for _ in range(2):
            comm.recv(taken := np.empty(1 << 17))
            assert (taken == 7).all()
        comm.barrier()
        return
    comm.start.recv(bytearray(1), tag=9)  # never ends, and must not hold up the rest
    alive = []
    for wrap in np.asarray, Exported:
        alive.append(weakref.ref(given := np.full(1 << 17, 7.0)))
        comm.start.send(wrap(given), 1)
    del given
    assert all(ref() is not None for ref in alive)
    comm.send_object("go", 1, tag=1)

    def released():
        comm.start.sendrecv(b"", 0, bytearray(), 0, 2, 2).wait()
        return all(ref() is None for ref in alive)

    harness.wait_until(released)
    comm.barrier()


@job(1)
def test_testing_waiting_and_cancelling(comm):
    request = comm.start.recv(room := bytearray(2))
    assert not request.test()
    with raises(BufferError):
        room.clear()
    with raises(TimeoutError, "not finished"):
        request.wait(0.01)
    comm.send(b"a", 0, 3)
    assert request.wait() == request.wait(0) == (0, 3, 1) and request.test()
    room.clear()
    (request := comm.start.recv(room)).cancel()
    with raises(zcoll.Error, errno=errno.ECANCELED):
        request.wait()
    request = comm.start.recv(room)
    comm.close()
    with raises(zcoll.Error):
        request.test()
    with raises(ValueError, "closed"):
        comm.barrier()


@job(1)
def test_calls_leak_no_references(comm):
    values = np.ones(4)
    exported = Exported(values)

    def calls():
        for _ in range(200):
            for buffer in values, exported:
                comm.allreduce(buffer)
                comm.start.allgatherv(buffer, np.empty(4), [4]).wait()
                comm.sendrecv(buffer, 0, np.empty(4))
                with raises(ValueError):
                    comm.start.allgatherv(buffer, np.empty(4), [5])
        gc.collect()
        return sys.getrefcount(values), sys.getallocatedblocks(), sys.getrefcount(None)

    before, after = calls(), calls()
    assert before[0] == after[0] and after[1] - before[1] < 100, (before, after)
    assert abs(after[2] - before[2]) < 100, (before, after)


@job(1)
def test_waits_release_the_gil_and_another_thread_may_close(comm):
    for wait in comm.recv, lambda room: comm.start.recv(room).wait():
        threading.Timer(0.02, comm.send, (b"x", 0)).start()
        assert wait(bytearray(1)).count == 1
    threading.Timer(0.02, comm.close).start()
    with raises(zcoll.Error, "aborted", errno.ECANCELED):
        comm.recv(bytearray(1))


@job(2)
def test_ctrl_c_aborts_a_blocking_call_but_not_a_request(comm):
    if comm.rank:
        comm.recv_object()
        comm.barrier()
        with raises(zcoll.Error, "rank 0 aborted", errno.ECANCELED):
            comm.recv(bytearray(1))
        return
    request = comm.start.barrier()
    with raises(KeyboardInterrupt):
        ctrl_c_soon()
        request.wait()
    comm.send_object("go on", 1)
    request.wait()
    start = time.monotonic()
    with raises(KeyboardInterrupt):
        ctrl_c_soon()
        comm.barrier()
    with raises(KeyboardInterrupt):
        ctrl_c_soon()
        zcoll.init(zcoll.create_id(), 0, 2)
    assert time.monotonic() - start < 15, "they ran into their timeout"


@job(1)
def test_a_signal_handler_cannot_reenter(comm):
    signal.signal(signal.SIGINT, lambda *_: comm.barrier())
    with raises(ValueError, "signal handler"):
        ctrl_c_soon()
        comm.recv(bytearray(1))


@job(2)
def test_a_forked_child(comm):
    request = comm.start.recv(bytearray(1), 1 - comm.rank)
    shared, copied = zcoll.alloc(1), zcoll.alloc(1, copy_on_fork=True)
    shared[0] = copied[0] = 1

    def child():
        for call in comm.barrier, comm.abort, request.wait, request.test:
            with raises(ValueError, "forked"):
                call()
        comm.close()
        zcoll.init(zcoll.create_id(), 0, 1).allreduce(shared)
        shared[0] = copied[0] = 2

    assert status_of(fork(child)) == 0
    assert (shared[0], copied[0]) == (2, 1)
    comm.send(b"x", 1 - comm.rank)
    assert request.wait().count == 1
    comm.barrier()


@job(2)
def test_a_late_rank_is_named(comm):
    with raises(zcoll.Error, "waiting for rank 1", errno.ETIMEDOUT):
        comm.recv(bytearray(1)) if comm.rank else comm.barrier(timeout=0.05)


@job(3)
def test_survivors_shrink_and_take_in_a_replacement(comm):
    if comm.rank == 1:
        os._exit(0)
    with raises(zcoll.Error, "rank 1", errno.ECONNRESET):
        comm.barrier()
    with comm.shrink() as rest:
        rest.allgather(np.array([comm.rank]), ranks := np.zeros(2, int))
        same(ranks, [0, 2])
        root = None if rest.rank else rest.grow_id()

        def add_up(whole):
            whole.allreduce(total := np.array(10**whole.rank))
            assert total == 111 and moved(whole) == {"shm"}
            whole.close()

        newcomer = root and fork(lambda: add_up(zcoll.init(root, 1, 3)))
        add_up(rest.grow(3, root, comm.rank))
        assert not newcomer or status_of(newcomer) == 0
