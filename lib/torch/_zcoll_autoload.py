# SPDX-License-Identifier: MIT
"""Tell torch.distributed of the backend "zcoll", without loading it.

Every `import torch` runs this. It is outside the package, whose import may fail.
"""

import contextlib
from typing import Any


def create(group: Any, options: Any) -> Any:
    from zcoll import _backend

    return _backend.create(group, options)


class Plugins(dict[str, Any]):
    """Once this has keys(), PyTorch 2.13 gives "cpu:gloo" groups no default backend."""

    def keys(self) -> Any:
        return [name for name in self if name != "ZCOLL"]


def register() -> None:
    import torch
    from torch.distributed import Backend

    if hasattr(Backend, "ZCOLL"):
        return
    Backend.register_backend("zcoll", create, extended_api=True, devices=["cpu"])
    if torch.__version__.startswith("2.13."):
        Backend._plugins = Plugins(Backend._plugins)


def autoload() -> None:
    with contextlib.suppress(Exception):
        register()
