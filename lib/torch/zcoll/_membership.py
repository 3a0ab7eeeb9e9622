# SPDX-License-Identifier: MIT
"""What torch's Python lacks to split, merge, shrink and reconfigure our groups."""

import functools
import hashlib
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import ProcessGroup
from torch.distributed import distributed_c10d as c10d

from . import _groups

IS_2_13 = torch.__version__.startswith("2.13.")

# How often each group has been split, which all of its ranks agree on.
_splits: weakref.WeakKeyDictionary[ProcessGroup, int] = weakref.WeakKeyDictionary()


def _is_on_the_cpu(group: ProcessGroup) -> bool:
    """Whether all of its backends are ours or Gloo, which need no bound device."""
    if group not in c10d._world.pg_map or not _groups.is_ours(group):
        return False
    backends = (group._get_backend(device) for device in group._device_types)
    return all(
        getattr(backend, "wrapped_pg", backend).name() in ("zcoll", "gloo")
        for backend in backends
    )


def _check_parts(parts: list[list[int]], size: int) -> None:
    if not all(parts):
        raise ValueError("the split group cannot be empty")
    seen = set()
    for rank in (rank for part in parts for rank in part):
        if not 0 <= rank < size:
            raise ValueError(f"zcoll: cannot split rank {rank} from a group of {size}")
        if rank in seen:
            raise ValueError(f"the split groups cannot have duplicate ranks: {rank}")
        seen.add(rank)


def split_group(  # noqa: PLR0913, PLR0917
    original: Callable[..., Any],
    parent_pg: ProcessGroup | None = None,
    split_ranks: list[list[int]] | None = None,
    timeout: timedelta | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
    backend: str | None = None,
) -> Any:
    """torch's refuses every group unless an accelerator is bound to the default one."""
    world = c10d._get_default_group()
    parent = parent_pg or world
    if not split_ranks or world.bound_device_id or not _is_on_the_cpu(parent):
        return original(
            parent_pg, split_ranks, timeout, pg_options, group_desc, backend
        )
    backend_name = dist.get_backend(parent)
    if backend not in (None, backend_name):
        raise ValueError(f"zcoll: a split of {backend_name} cannot be {backend}")
    if not isinstance(pg_options, torch._C._distributed_c10d.Backend.Options | None):
        raise ValueError("zcoll: a split has its parent's options; use new_group")
    _check_parts(split_ranks, parent.size())
    timeout = c10d.default_pg_timeout if timeout is None else timeout
    c10d._check_valid_timeout(timeout)

    _splits[parent] = count = _splits.get(parent, 0) + 1
    part = next((part for part in split_ranks if parent.rank() in part), None)
    if part is None:
        return None if IS_2_13 else dist.GroupMember.NON_GROUP_MEMBER
    part = sorted(part) if IS_2_13 else list(part)
    name = hashlib.sha256(f"{parent.group_name} {count} {part}".encode()).hexdigest()
    child = parent.split_group(
        part,
        timeout=timeout,
        opts=pg_options,
        group_name=name[:40],
        group_desc=group_desc or f"{parent.group_desc}:split:{count - 1}",
    )
    c10d._register_pg_in_world(
        child,
        backend_name=backend_name,
        store=child.get_group_store(),
        group_name=child.group_name,
        backend_config=dist.get_backend_config(parent),
        rank_mapping={
            dist.get_global_rank(parent, old): new for new, old in enumerate(part)
        },
    )
    return child


def monitored_barrier(
    original: Callable[..., None],
    group: ProcessGroup | None = None,
    timeout: timedelta | float | None = None,
    wait_all_ranks: bool = False,
) -> None:
    """That of PyTorch 2.13 refuses all names but "gloo"."""
    chosen = c10d._get_default_group() if group is None else group
    if chosen not in c10d._world.pg_map or not _groups.is_ours(chosen):
        return original(group, timeout, wait_all_ranks)
    if isinstance(timeout, float):
        timeout = timedelta(seconds=timeout)
    timeout = c10d.default_pg_timeout if timeout is None else timeout
    c10d._check_valid_timeout(timeout)
    chosen.monitored_barrier(timeout, wait_all_ranks=wait_all_ranks)
    return None


def _with_default_backend(method: str) -> None:
    """A child has its parent's default type, but only the backends of some device."""
    original = getattr(ProcessGroup, method)

    @functools.wraps(original)
    def make(parent: ProcessGroup, *arguments: Any, **named: Any) -> Any:
        child = original(parent, *arguments, **named)
        if child is not None and parent in _groups.replaced:
            _groups.adopt_stand_in(child)
        return child

    setattr(ProcessGroup, method, make)


def _shrink_ours() -> None:
    """Mend two steps of shrink_group().

    It asks the accelerator's backend first, which for a stand-in is Gloo. And it takes
    the excluded ranks for global ones when it notes who is left, after which `src` and
    `dst` would name other processes.
    """
    choose = c10d._validate_shrink_backend_requirements
    finalize = c10d._finalize_shrunk_group

    def backend_to_shrink(about: dict[str, Any]) -> Any:
        group = about["process_group"]
        return _groups.cpu_backend(group) if _is_on_the_cpu(group) else choose(about)

    def register(about: dict[str, Any], excluded: set[int], backend: Any) -> Any:
        before = dist.get_process_group_ranks(about["process_group"])
        group = finalize(about, excluded, backend)
        if _groups.is_ours(group):
            left = [rank for old, rank in enumerate(before) if old not in excluded]
            ranks = range(len(left)) if about["is_default_group"] else left
            c10d._world.pg_group_ranks[group] = {r: new for new, r in enumerate(ranks)}
        return group

    c10d._validate_shrink_backend_requirements = backend_to_shrink
    c10d._finalize_shrunk_group = register


def _reconfigure_with_gloo() -> None:
    """A stand-in's group has its rank and size from Gloo, so both must change.

    torch refuses that for a group with two backends. Its handle is "OURS GLOO'S".
    """
    supports = ProcessGroup.supports_reconfigure
    get_handle = ProcessGroup.get_reconfigure_handle
    reconfigure = ProcessGroup.reconfigure

    def backends(group: ProcessGroup) -> list[Any]:
        gloo = _groups.replaced.get(group)
        if gloo is None or not _is_on_the_cpu(group):
            return []
        return [_groups.cpu_backend(group), gloo]

    @functools.wraps(get_handle)
    def get_both(group: ProcessGroup) -> Any:
        handles = [backend.get_reconfigure_handle() for backend in backends(group)]
        return " ".join(handles) or get_handle(group)

    @functools.wraps(reconfigure)
    def reconfigure_both(group: ProcessGroup, opts: Any) -> Any:
        if not backends(group):
            return reconfigure(group, opts)
        given = opts.handles
        ordered = given if isinstance(given, list) else sorted(given)
        ours, gloo = backends(group)
        # Ours refuses bad handles, and names the ranks that stay away.
        for backend, field in (ours, 0), (gloo, 2):
            own = c10d.ReconfigureOptions()
            own.uuid, own.timeout, own.hints = opts.uuid, opts.timeout, opts.hints
            own.handles = [handle.partition(" ")[field] for handle in ordered]
            try:
                work = backend.reconfigure(own)
            except BaseException:
                if backend is gloo:
                    ours.abort()  # The two now differ in their ranks.
                raise
        return work

    ProcessGroup.supports_reconfigure = property(
        lambda group: bool(backends(group)) or supports.__get__(group)
    )
    ProcessGroup.get_reconfigure_handle = get_both
    ProcessGroup.reconfigure = reconfigure_both


@functools.cache
def adapt() -> None:
    _with_default_backend("split_group")
    _with_default_backend("merge_remote_group")
    _shrink_ours()
    if not IS_2_13:
        _reconfigure_with_gloo()
