# SPDX-License-Identifier: MIT
"""Tell torch.distributed of the backend "zcoll", without loading it.

Every `import torch` runs this. It is outside the package, whose import may fail.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

SETTING = "ZCOLL_REPLACE_GLOO"
# As zcoll_parse_bool() has them.
ON = ("1", "true", "yes", "y", "on", "enable", "enabled")
OFF = ("", "0", "false", "no", "n", "off", "disable", "disabled")

# By the name of a function of torch's: one that gets it and its arguments. The
# first group fills this.
EXTENSIONS: dict[str, Callable[..., Any]] = {}


def create(group: Any, options: Any) -> Any:
    from zcoll import _backend

    return _backend.create(group, options)


class Plugins(dict[str, Any]):
    """Once this has keys(), PyTorch 2.13 gives "cpu:gloo" groups no default backend."""

    def keys(self) -> Any:
        return [name for name in self if name != "ZCOLL"]


def extend_set_pg_timeout() -> None:
    """That of PyTorch 2.13 passes over all backends but Gloo and NCCL."""
    import torch
    from torch.distributed import distributed_c10d as c10d

    original = c10d._set_pg_timeout

    @functools.wraps(original)
    def set_pg_timeout(timeout: timedelta, group: Any = None) -> None:
        group = c10d._get_default_group() if group is None else group
        cpu, devices = torch.device("cpu"), getattr(group, "_device_types", [])
        backend = group._get_backend(cpu) if cpu in devices else None
        backend = getattr(backend, "wrapped_pg", backend)
        if backend is not None and type(backend).__module__ == "zcoll._C":
            backend.set_timeout(timeout)
            if devices == [cpu]:
                return
        original(timeout, group)

    c10d._set_pg_timeout = set_pg_timeout


def replaces_gloo() -> bool:
    text = os.environ.get(SETTING, "")
    word = text.strip()
    if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
        word = word[1:-1].strip()
    if word.lower() not in ON + OFF:
        raise ValueError(
            f"zcoll: {SETTING}={text}: "
            "expected 1 or 0, true or false, yes or no, on or off"
        )
    return word.lower() in ON


def watch_new_groups() -> None:
    """Read the setting for each group: a program may set it after `import torch`."""
    from torch.distributed import distributed_c10d as c10d

    original = c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(*arguments: Any, **named: Any) -> Any:
        if not replaces_gloo():
            return original(*arguments, **named)
        from zcoll import _stand_in

        return _stand_in.new_group(original, *arguments, **named)

    c10d._new_process_group_helper = new_group


def make_extensible(name: str, *modules: Any) -> None:
    """Now, because a program may import the function by name before its first group."""
    original = getattr(modules[0], name)

    @functools.wraps(original)
    def function(*arguments: Any, **named: Any) -> Any:
        if extension := EXTENSIONS.get(name):
            return extension(original, *arguments, **named)
        return original(*arguments, **named)

    for module in modules:
        setattr(module, name, function)


def register() -> None:
    import torch
    from torch.distributed import Backend

    if hasattr(Backend, "ZCOLL"):
        return
    Backend.register_backend("zcoll", create, extended_api=True, devices=["cpu"])
    watch_new_groups()
    public = torch.distributed.distributed_c10d, torch.distributed
    make_extensible("split_group", *public)
    make_extensible("_dump_fr_trace", torch._C._distributed_c10d)
    make_extensible("_dump_fr_trace_json", torch._C._distributed_c10d)
    if torch.__version__.startswith("2.13."):
        make_extensible("monitored_barrier", *public)
        Backend._plugins = Plugins(Backend._plugins)
        extend_set_pg_timeout()


def autoload() -> None:
    with contextlib.suppress(Exception):
        register()
