# SPDX-License-Identifier: MIT
"""Operations on pickled objects. Each is two on buffers: the sizes, then the data."""

import itertools
import pickle
from array import array
from collections.abc import Sequence
from typing import Any

from ._core import Handle
from ._interop import Envelope
from ._operations import ANY_SOURCE, ANY_TAG, Operations


def _dump(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _sizes(*parts: bytes) -> "array[int]":
    return array("q", map(len, parts))


def _load_all(data: bytearray, sizes: Sequence[int]) -> list[Any]:
    view, ends = memoryview(data), itertools.accumulate(sizes)
    return [
        pickle.loads(view[end - n : end]) for n, end in zip(sizes, ends, strict=True)
    ]


class Objects(Operations[None, Envelope]):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle, blocks=True)
        self.rank, self.size = handle.place()

    def _dump_each(self, op: str, values: Sequence[object] | None) -> list[bytes]:
        if values is None or len(values) != self.size:
            raise ValueError(
                f"zcoll: {op}: give an object for each of {self.size} ranks"
            )
        return [_dump(value) for value in values]

    def broadcast_object(self, value: object = None, root: int = 0) -> Any:
        """Returns the root's value: there the object itself, and elsewhere a copy."""
        data = _dump(value) if self.rank == root else b""
        self.broadcast(size := _sizes(data), root)
        if self.rank == root:
            self.broadcast(data, root)
            return value
        self.broadcast(taken := bytearray(size[0]), root)
        return pickle.loads(taken)

    def allgather_object(self, value: object) -> list[Any]:
        """Returns all ranks' values, in order."""
        data = _dump(value)
        self.allgather(_sizes(data), sizes := array("q", [0] * self.size))
        self.allgatherv(data, taken := bytearray(sum(sizes)), sizes)
        return _load_all(taken, sizes)

    def gather_object(self, value: object, root: int = 0) -> list[Any] | None:
        """The same on the root, and None elsewhere."""
        data = _dump(value)
        self.gather(_sizes(data), sizes := array("q", [0] * self.size), root)
        self.gatherv(data, taken := bytearray(sum(sizes)), sizes, root=root)
        return _load_all(taken, sizes) if self.rank == root else None

    def scatter_object(
        self, values: Sequence[object] | None = None, root: int = 0
    ) -> Any:
        """Returns the root's values[rank]."""
        parts = self._dump_each("scatter_object", values) if self.rank == root else []
        self.scatter(sizes := _sizes(*parts), size := array("q", [0]), root)
        self.scatterv(b"".join(parts), taken := bytearray(size[0]), sizes, root=root)
        return pickle.loads(taken)

    def alltoall_object(self, values: Sequence[object]) -> list[Any]:
        """Returns every rank's values[rank], in order."""
        parts = self._dump_each("alltoall_object", values)
        self.alltoall(given := _sizes(*parts), sizes := array("q", [0] * self.size))
        self.alltoallv(b"".join(parts), taken := bytearray(sum(sizes)), given, sizes)
        return _load_all(taken, sizes)

    def send_object(self, value: object, dest: int, tag: int = 0) -> None:
        """Sends two messages with that tag. It may wait for the receive."""
        data = _dump(value)
        self.send(_sizes(data), dest, tag)
        self.send(data, dest, tag)

    def recv_object(self, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Any:
        """Returns the value of a send_object()."""
        source, tag, _ = self.recv(size := array("q", [0]), source, tag)
        self.recv(taken := bytearray(size[0]), source, tag)
        return pickle.loads(taken)
