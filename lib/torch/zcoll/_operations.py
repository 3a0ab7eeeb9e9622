# SPDX-License-Identifier: MIT
"""The operations on buffers, which a communicator has in two forms: blocking, or not.

Each is one call of the extension, which checks all arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from ._core import Handle

ANY_SOURCE = -1
ANY_TAG = -1


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class SupportsItems(Protocol):
    """Before Python 3.12, nothing in a type says that it is a buffer."""

    @property
    def itemsize(self) -> int: ...


Buffer: TypeAlias = SupportsBuffer | SupportsDLPack | SupportsItems | bytes | bytearray
Counts: TypeAlias = Sequence[int] | SupportsDLPack
Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]
Timeout: TypeAlias = float | None

Done = TypeVar("Done")
Received = TypeVar("Received")


class Operations(Generic[Done, Received]):
    """Counts and offsets are in elements, and timeouts in seconds."""

    def __init__(self, handle: Handle, blocks: bool) -> None:
        self._blocks = blocks
        self._call: Callable[..., Done] = handle.collective
        self._send: Callable[..., Done] = handle.messages
        self._recv: Callable[..., Received] = handle.messages

    def barrier(self, timeout: Timeout = None) -> Done:
        """Ends once every rank has called it."""
        return self._call(self._blocks, "barrier", None, None, None, 0, timeout)

    def allreduce(
        self,
        send: Buffer,
        recv: Buffer | None = None,
        op: Op = "sum",
        timeout: Timeout = None,
    ) -> Done:
        """Combines all ranks' send into every recv, or without one in place."""
        return self._call(self._blocks, "allreduce", send, recv, op, 0, timeout)

    def reduce(
        self,
        send: Buffer,
        recv: Buffer | None = None,
        op: Op = "sum",
        root: int = 0,
        timeout: Timeout = None,
    ) -> Done:
        """As allreduce(), but only the root gets the result."""
        return self._call(self._blocks, "reduce", send, recv, op, root, timeout)

    def reduce_scatter(
        self, send: Buffer, recv: Buffer, op: Op = "sum", timeout: Timeout = None
    ) -> Done:
        """Combines block r of every send into rank r's recv."""
        return self._call(self._blocks, "reduce_scatter", send, recv, op, 0, timeout)

    def scan(
        self,
        send: Buffer,
        recv: Buffer | None = None,
        op: Op = "sum",
        timeout: Timeout = None,
    ) -> Done:
        """Combines the send of ranks 0 to r into rank r's recv, or in place."""
        return self._call(self._blocks, "scan", send, recv, op, 0, timeout)

    def exscan(
        self,
        send: Buffer,
        recv: Buffer | None = None,
        op: Op = "sum",
        timeout: Timeout = None,
    ) -> Done:
        """The same for ranks 0 to r - 1. Rank 0 gets nothing."""
        return self._call(self._blocks, "exscan", send, recv, op, 0, timeout)

    def broadcast(self, buffer: Buffer, root: int = 0, timeout: Timeout = None) -> Done:
        """Copies the root's buffer to every other rank's."""
        return self._call(self._blocks, "broadcast", buffer, None, None, root, timeout)

    def allgather(self, send: Buffer, recv: Buffer, timeout: Timeout = None) -> Done:
        """Copies rank r's send to block r of every recv."""
        return self._call(self._blocks, "allgather", send, recv, None, 0, timeout)

    def gather(
        self, send: Buffer, recv: Buffer | None, root: int = 0, timeout: Timeout = None
    ) -> Done:
        """As allgather(), but only the root has a recv."""
        return self._call(self._blocks, "gather", send, recv, None, root, timeout)

    def scatter(
        self, send: Buffer | None, recv: Buffer, root: int = 0, timeout: Timeout = None
    ) -> Done:
        """Copies block r of the root's send to rank r's recv."""
        return self._call(self._blocks, "scatter", send, recv, None, root, timeout)

    def alltoall(
        self, send: Buffer, recv: Buffer | None = None, timeout: Timeout = None
    ) -> Done:
        """Copies block d of rank s's send to block s of rank d's recv, or in place."""
        return self._call(self._blocks, "alltoall", send, recv, None, 0, timeout)

    def allgatherv(
        self,
        send: Buffer,
        recv: Buffer,
        counts: Counts,
        offsets: Counts | None = None,
        timeout: Timeout = None,
    ) -> Done:
        """allgather() of uneven blocks, which are packed unless there are offsets."""
        rest = None, 0, timeout, None, None, counts, offsets
        return self._call(self._blocks, "allgatherv", send, recv, *rest)

    def gatherv(
        self,
        send: Buffer,
        recv: Buffer | None,
        counts: Counts | None,
        offsets: Counts | None = None,
        root: int = 0,
        timeout: Timeout = None,
    ) -> Done:
        """gather() of uneven blocks. Only the root has recv, counts and offsets."""
        rest = None, root, timeout, None, None, counts, offsets
        return self._call(self._blocks, "gatherv", send, recv, *rest)

    def scatterv(
        self,
        send: Buffer | None,
        recv: Buffer,
        counts: Counts | None,
        offsets: Counts | None = None,
        root: int = 0,
        timeout: Timeout = None,
    ) -> Done:
        """scatter() of uneven blocks. Only the root has send, counts and offsets."""
        rest = None, root, timeout, counts, offsets, None, None
        return self._call(self._blocks, "scatterv", send, recv, *rest)

    def alltoallv(
        self,
        send: Buffer,
        recv: Buffer,
        send_counts: Counts,
        recv_counts: Counts,
        send_offsets: Counts | None = None,
        recv_offsets: Counts | None = None,
        timeout: Timeout = None,
    ) -> Done:
        """alltoall() of uneven blocks."""
        rest = None, 0, timeout, send_counts, send_offsets, recv_counts, recv_offsets
        return self._call(self._blocks, "alltoallv", send, recv, *rest)

    def reduce_scatterv(
        self,
        send: Buffer,
        recv: Buffer,
        counts: Counts,
        op: Op = "sum",
        timeout: Timeout = None,
    ) -> Done:
        """reduce_scatter() of uneven, packed blocks."""
        rest = op, 0, timeout, counts, None, None, None
        return self._call(self._blocks, "reduce_scatterv", send, recv, *rest)

    def send(
        self, buffer: Buffer, dest: int, tag: int = 0, timeout: Timeout = None
    ) -> Done:
        """Sends to a rank. It may wait for the receive."""
        return self._send(self._blocks, timeout, True, buffer, dest, tag)

    def recv(
        self,
        buffer: Buffer,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        timeout: Timeout = None,
    ) -> Received:
        """Receives a message of the buffer's type, and of up to its length."""
        return self._recv(self._blocks, timeout, False, buffer, source, tag)

    def sendrecv(
        self,
        send: Buffer,
        dest: int,
        recv: Buffer,
        source: int = ANY_SOURCE,
        send_tag: int = 0,
        recv_tag: int = ANY_TAG,
        timeout: Timeout = None,
    ) -> Received:
        """Both at once, so that their order cannot deadlock."""
        return self._recv(
            self._blocks, timeout, True, send, dest, send_tag, recv, source, recv_tag
        )
