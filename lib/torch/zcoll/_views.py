# SPDX-License-Identifier: MIT
"""Let lazily negated and conjugated tensors, such as z.conj().imag, reach the backend.

c10d's operators do not declare what they write. So torch would hand the backend a
resolved copy, and the result would be lost without a word. Other backends still
get that copy.
"""

import functools
from typing import Any

import torch
import torch.distributed as dist

from . import _groups

KEYS = ("Conjugate", "Negative")


def _is_our_group(argument: Any) -> bool:
    if not isinstance(argument, torch.ScriptObject):
        return False
    if argument._type().name() != "ProcessGroup":
        return False
    return _groups.is_ours(dist.ProcessGroup.unbox(argument))


def _resolve(argument: Any, ours: bool) -> Any:
    if isinstance(argument, list):
        return [_resolve(item, ours) for item in argument]
    if isinstance(argument, torch.Tensor) and not (ours and argument.is_cpu):
        return argument.resolve_conj().resolve_neg()
    return argument


def _redispatch(operator: Any, keys: Any, *arguments: Any, **named: Any) -> Any:
    for key in KEYS:
        keys = keys.remove(getattr(torch.DispatchKey, key))
    ours = any(map(_is_our_group, arguments))
    return operator.redispatch(keys, *_resolve(list(arguments), ours), **named)


@functools.cache
def let_through() -> torch.library.Library:
    library = torch.library.Library("c10d", "IMPL")
    for qualified in torch._C._dispatch_get_all_op_names():
        space, _, name = qualified.partition("::")
        if space != "c10d" or "." in name:
            continue
        kernel = functools.partial(_redispatch, getattr(torch.ops.c10d, name).default)
        for key in KEYS:
            library.impl(name, kernel, key, with_keyset=True)
    return library
