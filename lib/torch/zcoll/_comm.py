# SPDX-License-Identifier: MIT
"""Making and ending communicators."""

import atexit
import threading
from collections.abc import Callable
from typing import Any

from . import _core
from ._objects import Objects
from ._operations import Operations, Timeout

NO_COLOR = -1


def _interruptibly(function: Callable[..., _core.Handle], *args: Any) -> _core.Handle:
    """For calls with no idle callback. After Ctrl-C, the outcome is dropped."""
    outcome: list[_core.Handle | Exception] = []

    def run() -> None:
        try:
            outcome.append(function(*args))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, name="zcoll-init", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # as in an atexit handler
        return function(*args)
    thread.join()
    if isinstance(result := outcome.pop(), Exception):
        raise result
    return result


class Communicator(Objects):
    """A group of ranks, from init(). It is closed when it is dropped, and at exit.

    rank, size: this process's place, and the number of ranks.
    start: the operations on buffers, non-blocking: start.barrier() gives a Request.
    """

    def __init__(self, handle: _core.Handle) -> None:
        if not isinstance(handle, _core.Handle):
            raise TypeError("zcoll: a Communicator comes from zcoll.init()")
        super().__init__(handle)
        self._handle = handle
        self.start = Operations[_core.Request, _core.Request](handle, blocks=False)

    def __repr__(self) -> str:
        return f"<zcoll.Communicator: rank {self.rank} of {self.size}>"

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def dup(self, timeout: Timeout = None, name: str | None = None) -> "Communicator":
        """Collective: another communicator of the same ranks."""
        return Communicator(self._handle.derive("dup", timeout, name))

    def split(
        self,
        color: int | None,
        key: int = 0,
        timeout: Timeout = None,
        name: str | None = None,
    ) -> "Communicator | None":
        """Collective: a communicator for each color but None, in the order of key."""
        color = NO_COLOR if color is None else color
        handle = self._handle.derive("split", timeout, name, color, key)
        return Communicator(handle) if handle else None

    def shrink(
        self, timeout: Timeout = None, name: str | None = None
    ) -> "Communicator":
        """A communicator of the ranks that call this, as after a failure."""
        return Communicator(
            _interruptibly(self._handle.derive, "shrink", timeout, name)
        )

    def grow_id(self) -> str:
        """A secret for one grow(), which the newcomers give to init()."""
        return self._handle.grow_id()

    def grow(
        self,
        size: int,
        id: str | None = None,
        rank: int | None = None,
        timeout: Timeout = None,
        name: str | None = None,
    ) -> "Communicator":
        """Collective: a communicator of these ranks and newcomers, size in all.

        id: from grow_id(); all ranks but the one that made it may leave it out.
        rank: this one's new number, by default its old. Ranks keep their order.
        """
        rest = self.rank if rank is None else rank, size, id
        return Communicator(
            _interruptibly(self._handle.derive, "grow", timeout, name, *rest)
        )

    def stats(self) -> dict[str, int]:
        """This rank's "calls", and the bytes that it took by each data path."""
        return self._handle.stats()

    def check(self) -> None:
        """Raises Error if the communicator has failed on any rank. Never waits."""
        self._handle.check()

    def abort(self) -> None:
        """Fails the communicator on all ranks. Any thread may call it."""
        self._handle.abort()

    def shutdown(self, timeout: Timeout = None) -> None:
        """Collective: finishes all ranks' operations, and refuses further ones."""
        self._call(True, "shutdown", None, None, None, 0, timeout)

    def close(self) -> None:
        """Frees it, without waiting for other ranks. Unfinished operations abort."""
        self._handle.close()


def init(
    id: str | None = None,
    rank: int | None = None,
    size: int | None = None,
    *,
    timeout: Timeout = None,
    paths: str | None = None,
    name: str | None = None,
) -> Communicator:
    """Collective: joins the launcher's job, or the other holders of an id.

    timeout: limits this call, and is the default for each wait; else ZCOLL_TIMEOUT.
    paths: the data paths to use, spelt like ZCOLL_PATHS, which is the default.
    name: for messages and the tools.
    """
    if not (id is None) == (rank is None) == (size is None):
        raise ValueError("zcoll: init: give id, rank and size together, or none")
    place = id, rank or 0, size or 0
    return Communicator(_interruptibly(_core.init, *place, timeout, paths, name))


class _Closer:
    """atexit drops its arguments after its last handler, which may communicate."""

    def __del__(self) -> None:
        _core.close_all()


atexit.register(id, _Closer())
