# SPDX-License-Identifier: MIT
"""Bad arguments raise, and leave the communicator as it was."""

import ctypes
import errno

import numpy as np
import zcoll
from ranks import Exported, job, raises, same

pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OnDevice:
    """An old producer, whose capsule says CUDA."""

    def __dlpack__(self):
        capsule = np.ones(4).__dlpack__()
        ctypes.c_int32.from_address(pointer_in(capsule, b"dltensor") + 8).value = 2
        return capsule


def check_unharmed(comm):
    assert comm.stats()["calls"] == 0
    comm.allreduce(total := np.ones(1))
    same(total, [comm.size])


@job(2)
def test_unfit_buffers(comm):
    frozen = np.ones(4)
    frozen.flags.writeable = False
    for buffer, kind, words in [
        (frozen, ValueError, "read-only"),
        (Exported(frozen), ValueError, "read-only|readonly"),
        (b"1234", ValueError, "read-only"),
        (np.ones(8)[::2], ValueError, "not contiguous"),
        (np.ones(4)[::-1], ValueError, "not contiguous"),
        (np.ones((2, 2)).T, ValueError, "not contiguous"),
        (Exported(np.ones((2, 2)).T), ValueError, "not contiguous"),
        (np.ones(4, np.dtype("f").newbyteorder()), ValueError, "byte-swapped"),
        (np.ones(4, [("a", np.dtype("f").newbyteorder())]), ValueError, "byte-swapped"),
        (np.ones(4, object), TypeError, "Python objects"),
        (np.ones(4, [("a", object)]), TypeError, "Python objects"),
        (np.zeros(33, "B")[1:].view("d"), ValueError, "aligned"),
        (OnDevice(), ValueError, "device's memory"),
        ([1.0], TypeError, "a list, which has neither"),
        (None, TypeError, "NoneType"),
    ]:
        for calls in comm, comm.start:
            with raises(kind, words):
                calls.allreduce(buffer)
            with raises(kind, words):
                calls.recv(buffer)
    check_unharmed(comm)


@job(2)
def test_arguments_that_do_not_fit_together(comm):
    two, four = np.ones(2), np.ones(4)
    for call, kind, words in [
        (lambda: comm.allreduce(four, two), ValueError, "4 elements.* but 2"),
        (lambda: comm.allreduce(two, np.ones(2, "q")), TypeError, "different types"),
        (lambda: comm.allreduce(four[:2], four[1:3]), ValueError, "overlap"),
        (lambda: comm.allreduce(two, op="mean"), ValueError, "not a reduction"),
        (lambda: comm.allreduce(two, op="xor"), ValueError, "xor"),
        (lambda: comm.allreduce(two + 0j, op="prod"), TypeError, "complex"),
        (lambda: comm.allreduce(two > 0, op="avg"), TypeError, "bool"),
        (lambda: comm.allreduce(two.astype("S2")), TypeError, "not reduced"),
        (lambda: comm.allgather(two, np.ones(5)), ValueError, "each of 2 ranks"),
        (lambda: comm.allgather(two, np.ones(2)), ValueError, "2 elements.* but 1"),
        (lambda: comm.broadcast(two, root=2), ValueError, "root"),
        (lambda: comm.broadcast(two, root=1 << 32), ValueError, "out of range"),
        (lambda: comm.allgatherv(two, four, [2]), ValueError, "each of 2 ranks"),
        (lambda: comm.allgatherv(two, four, [2, -2]), ValueError, "negative"),
        (lambda: comm.allgatherv(two, four, [2, 2.0]), TypeError, "integer"),
        (lambda: comm.allgatherv(two, four, [2, 3]), ValueError, "ends at element 5"),
        (lambda: comm.allgatherv(two, four, [2, 2], [0, 1 << 70]), ValueError, "ends"),
        (lambda: comm.reduce_scatterv(four, two[:1], [2, 2]), ValueError, "but 1"),
        (lambda: comm.sendrecv(four[1:3], 0, four), ValueError, "overlap"),
        (lambda: comm.send(two, 2), ValueError, "2"),
        (lambda: comm.barrier(timeout=0), ValueError, "positive"),
        (lambda: comm.barrier(timeout=float("nan")), ValueError, "not a timeout"),
        (lambda: zcoll.init(rank=0), ValueError, "together"),
        (lambda: zcoll.init("x" * 256, 0, 1), ValueError, "too long"),
        (lambda: zcoll.init(paths="pigeon"), ValueError, "pigeon"),
    ]:
        with raises(kind, words):
            call()
    # The C API reads these as "in place", and would send the second half.
    if comm.rank:
        with raises(ValueError, "own block"):
            comm.allgather(four[:2], four)
        with raises(ValueError, "own block"):
            comm.scatterv(four, four[:2], [2, 2], root=1)
    check_unharmed(comm)


@job(2)
def test_ranks_that_disagree_on_the_type(comm):
    with raises(zcoll.Error, "disagree on", errno.EPROTO):
        comm.broadcast(np.ones(4, "fi"[comm.rank]))
    with raises(zcoll.Error, errno=errno.EPROTO):
        comm.check()
