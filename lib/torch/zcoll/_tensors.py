# SPDX-License-Identifier: MIT
"""Tensors in library memory."""

from collections.abc import Sequence

import torch

from . import _C


def empty(
    *size: int | Sequence[int],
    dtype: torch.dtype | None = None,
    requires_grad: bool = False,
) -> torch.Tensor:
    """Like torch.empty(), in memory that the node's other ranks read in place.

    A forked child shares that memory with its parent, instead of getting a copy.
    """
    model = torch.empty(*size, dtype=dtype, device="meta")
    return _C.empty(model).requires_grad_(requires_grad)
