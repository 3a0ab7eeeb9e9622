# SPDX-License-Identifier: MIT
"""Take the CPU tensors of groups that were made as "gloo".

torch makes the group as ever, with a real Gloo, and ours is then added for the CPU.
Gloo must stay the backend of the type GLOO, because DDP casts that one unchecked. It
serves the other devices, and gives the group its name.

Ranks without the setting run none of this, so the others must find them out without
their help. Each rank with it leaves a key in the store before Gloo connects. Gloo's
constructor returns only after all ranks have entered it, so all then see the same keys.
"""

import contextlib
import inspect
import os
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

import _zcoll_autoload

from . import _backend, _groups
from ._bootstrap import name_ranks

Type = dist.ProcessGroup.BackendType


def replace_gloo() -> None:
    """Set ZCOLL_REPLACE_GLOO, for later groups and for processes that start later."""
    _zcoll_autoload.register()
    os.environ[_zcoll_autoload.SETTING] = "1"


def _gloo_connects(request: SimpleNamespace) -> bool:
    """Whether Gloo's constructor waits for all ranks."""
    lazy = os.environ.get("TORCH_GLOO_LAZY_INIT", "").lower()
    reconfigures = getattr(request, "enable_reconfigure", False)
    return not reconfigures and lazy not in ("1", "y", "yes", "t", "true")


def _all_ranks_agree(store: dist.Store, request: SimpleNamespace) -> bool:
    keys = [f"stand-in/{rank}" for rank in range(request.group_size)]
    if not _gloo_connects(request) or store.check(keys):
        return True
    ranks = request.global_ranks_in_group or range(request.group_size)
    missing = [n for n, key in zip(ranks, keys, strict=True) if not store.check([key])]
    warnings.warn(
        f"zcoll: group {request.group_name} stays on Gloo: rank {name_ranks(missing)} "
        f"must have the package and {_zcoll_autoload.SETTING}=1 too",
        RuntimeWarning,
        stacklevel=1,
    )
    return False


def _free_type(backends: dict[str, str]) -> Any:
    """A group has one backend of each type, and all plugins are CUSTOM."""
    types = [dist.Backend.backend_type_map.get(name) for name in backends.values()]
    return Type.UNDEFINED if Type.CUSTOM in types else Type.CUSTOM


def _join(group: Any, store: dist.Store, request: SimpleNamespace) -> Any:
    backend: Any = _backend.create(
        SimpleNamespace(
            **vars(request)
            | {"store": store, "group_id": request.group_name, "process_group": group}
        ),
        request.backend_options,
    )
    backend.take_gloos_name()
    backend.options.global_ranks_in_group = request.global_ranks_in_group
    backend.options.group_name = request.group_name
    if dist.get_debug_level() != dist.DebugLevel.DETAIL:
        return backend
    return c10d._create_process_group_wrapper(
        backend,
        request.group_name,
        store,
        request.group_rank,
        request.group_size,
        request.timeout,
    )


def _has_new_gloo(group: Any, request: SimpleNamespace) -> bool:
    """A tag may lead to an older group, and TorchComms has a Gloo of its own."""
    return (
        isinstance(group, dist.ProcessGroup)
        and group.group_name == request.group_name
        and isinstance(_groups.cpu_backend(group), dist.ProcessGroupGloo)
    )


def new_group(helper: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """Call torch's _new_process_group_helper, and stand in for a Gloo that it makes."""
    bound = inspect.signature(helper).bind(*arguments, **named)
    bound.apply_defaults()
    request = SimpleNamespace(**bound.arguments)
    backends = c10d.BackendConfig(request.backend).get_device_backend_map()
    if backends.get("cpu") != "gloo" or request.group_rank is None:
        return helper(*arguments, **named)

    store = dist.PrefixStore(f"{request.group_name}/zcoll/", request.store)
    key = f"stand-in/{request.group_rank}"
    store.set(key, "1")
    group, group_store = helper(*arguments, **named)
    if not _has_new_gloo(group, request):
        return group, group_store
    try:
        if not _all_ranks_agree(store, request):
            return group, group_store
        backend = _join(group, store, request)
    except BaseException:
        # The caller of the helper would have made this entry.
        c10d._world.pg_group_ranks[group] = {}
        dist.destroy_process_group(group)
        raise
    # All ranks have joined, and so have read the key. Not every store can delete.
    with contextlib.suppress(RuntimeError):
        store.delete_key(key)

    # A group keeps these two in its backends.
    description = group.group_desc
    _groups.add_for_cpu(group, _free_type(backends), backend)
    group._set_group_name(request.group_name)
    group._set_group_desc(description)
    return group, group_store
