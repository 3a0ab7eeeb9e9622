# SPDX-License-Identifier: MIT
"""What the extension _core calls: results, exceptions, and DLPack's Python side."""

import errno
import threading
from typing import Any, NamedTuple


class Envelope(NamedTuple):
    """What a receive got: from whom, with which tag, and how many elements."""

    rank: int
    tag: int
    count: int  # type: ignore[assignment]


class Error(RuntimeError):
    """A failure other than a bad argument. errno is the C API's, made positive."""

    errno: int = 0


Envelope.__module__ = Error.__module__ = "zcoll"


def exception(code: int, message: bytes) -> Exception:
    text = "zcoll: " + message.decode(errors="replace")
    if code == errno.EINVAL:
        return ValueError(text)
    if code == errno.ENOMEM:
        return MemoryError(text)
    error = Error(text)
    error.errno = code
    return error


def main_thread() -> int | None:
    return threading.main_thread().ident


def export(tensor: Any, op: str, which: str) -> object:
    """A DLPack capsule of the tensor's own memory."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"zcoll: {op}: the {which} is a {type(tensor).__name__}, which has "
            "neither the buffer protocol nor DLPack"
        )
    # PyTorch would export such a tensor without its sign.
    if hasattr(tensor, "is_neg") and tensor.is_neg():
        raise ValueError(f"zcoll: {op}: the {which} is lazily negated")
    try:
        try:
            return tensor.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # its producer predates DLPack 1.0
            return tensor.__dlpack__()
    except BufferError as error:
        raise ValueError(f"zcoll: {op}: the {which} is not usable: {error}") from error
