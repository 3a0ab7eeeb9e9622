# SPDX-License-Identifier: MIT
"""One token of tensor-parallel decoding, with a cache of keys and values."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional

WIDTH, HEAD, CONTEXT, LAYERS = 512, 64, 128, 4
Sum = Callable[[torch.Tensor], torch.Tensor]


def eager_sum(group: dist.ProcessGroup) -> Sum:
    def add_up(part: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(part, group=group)
        return part

    return add_up


def functional_sum(group: dist.ProcessGroup) -> Sum:
    return lambda part: functional.wait_tensor(
        functional.all_reduce(part, "sum", group)
    )


def decoder(add_up: Sum, ranks: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """Each rank has its share of the heads and hidden units: two sums a layer."""
    torch.manual_seed(dist.get_rank())
    heads = max(WIDTH // HEAD // ranks, 1)
    own = heads * HEAD
    shapes = (3 * own, WIDTH), (WIDTH, own), (4 * own, WIDTH), (WIDTH, 4 * own)
    weights = [[torch.randn(*s) / s[1] ** 0.5 for s in shapes] for _ in range(LAYERS)]
    caches = [torch.randn(2, 1, heads, CONTEXT, HEAD) for _ in range(LAYERS)]
    linear = nn.functional.linear

    def step(stream: torch.Tensor) -> torch.Tensor:
        for (project, mix, up, down), cache in zip(weights, caches, strict=True):
            normed = nn.functional.layer_norm(stream, [WIDTH])
            projected = linear(normed, project).view(3, 1, heads, 1, HEAD)
            cache[..., -1:, :] = projected[1:]
            seen = nn.functional.scaled_dot_product_attention(projected[0], *cache)
            stream = stream + add_up(linear(seen.view(1, own), mix))
            normed = nn.functional.layer_norm(stream, [WIDTH])
            hidden = nn.functional.gelu(linear(normed, up))
            stream = stream + add_up(linear(hidden, down))
        return stream

    return step
