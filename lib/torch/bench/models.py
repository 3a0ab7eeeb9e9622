# SPDX-License-Identifier: MIT
"""The benchmark's models. Each builder gives a function that trains for one step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

WIDTH, HEAD, TOKENS, LAYERS = 256, 64, 32, 4
Step = Callable[[], None]


def trainer(
    forward: Callable[[torch.Tensor], torch.Tensor], model: Any, inputs: torch.Tensor
) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

    def step() -> None:
        optimizer.zero_grad()
        forward(inputs).square().mean().backward()
        optimizer.step()

    return step


def perceptron() -> nn.Sequential:
    """A million parameters. It trains on 32 samples a rank."""
    torch.manual_seed(dist.get_rank())
    layers = [part for _ in range(4) for part in (nn.Linear(512, 512), nn.GELU())]
    return nn.Sequential(*layers)


def data_parallel(group: dist.ProcessGroup) -> Step:
    model = nn.parallel.DistributedDataParallel(perceptron(), process_group=group)
    return trainer(model, model, torch.randn(32, 512))


def sharded(group: dist.ProcessGroup) -> Step:
    model, mesh = perceptron(), dist.DeviceMesh.from_group(group, "cpu")
    for part in *model[::2], model:
        fully_shard(part, mesh=mesh)
    return trainer(model, model, torch.randn(32, 512))


def decoder_block(mesh: dist.DeviceMesh) -> nn.ModuleDict:
    shapes = dict.fromkeys(["query", "key", "value", "mix"], (WIDTH, WIDTH))
    shapes |= {"up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    block = nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})
    plan = {name: parallel.ColwiseParallel() for name in shapes}
    plan |= {name: parallel.RowwiseParallel() for name in ("mix", "down")}
    return parallel.parallelize_module(block, mesh, plan)


def tensor_parallel(group: dist.ProcessGroup) -> Step:
    """A decoder whose attention heads and hidden units are split among the ranks."""
    torch.manual_seed(0)
    mesh = dist.DeviceMesh.from_group(group, "cpu")
    blocks = nn.ModuleList(decoder_block(mesh) for _ in range(LAYERS))

    def forward(stream: torch.Tensor) -> torch.Tensor:
        for block in blocks:
            normed = nn.functional.layer_norm(stream, [WIDTH])
            heads = [
                block[name](normed).view(1, TOKENS, -1, HEAD).transpose(1, 2)
                for name in ("query", "key", "value")
            ]
            seen = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
            stream = stream + block["mix"](seen.transpose(1, 2).flatten(2))
            normed = nn.functional.layer_norm(stream, [WIDTH])
            stream = stream + block["down"](nn.functional.gelu(block["up"](normed)))
        return stream

    return trainer(forward, blocks, torch.randn(1, TOKENS, WIDTH))


STEPS = {
    "DDP perceptron": data_parallel,
    "FSDP2 perceptron": sharded,
    "tensor-parallel decoder": tensor_parallel,
}
