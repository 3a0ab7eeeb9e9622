# SPDX-License-Identifier: MIT
from typing import Any

import torch

class Backend:
    def stats(self) -> dict[str, int]: ...
    def take_gloos_name(self) -> None: ...

def create_id() -> str: ...
def join(
    store: torch.distributed.Store,
    name: str,
    paths: str,
    rank: int,
    size: int,
    channels: int,
    timeout_ms: int,
    global_ranks: list[int],
    connects: bool,
    /,
) -> Backend: ...
def recorded(
    with_frames: bool, /
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]: ...
def empty(model: torch.Tensor, /) -> torch.Tensor: ...
def watch_for_ctrl_c() -> None: ...
def close_all() -> None: ...
