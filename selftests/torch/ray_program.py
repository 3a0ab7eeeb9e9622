# SPDX-License-Identifier: MIT
"""For stacks.py: actors that fit a linear model with each of Ray's collectives."""

import json

import ray
import tally
import torch
from ray.util import collective

RANKS, FEATURES, STEPS = 2, 4096, 4


@ray.remote(num_cpus=1)
class Actor:
    def __init__(self, rank, size):
        self.rank, self.size = rank, size

    def run(self):
        total = tally.start(keep=True)
        collective.init_collective_group(self.size, self.rank, backend="gloo")
        torch.manual_seed(self.rank)
        inputs, weights = torch.randn(8, FEATURES), torch.randn(FEATURES)
        collective.broadcast(weights, 0)
        results = []
        for _ in range(STEPS):
            errors = inputs @ weights
            collective.allreduce(gradient := errors @ inputs)
            weights -= gradient / (2 * FEATURES)
            losses = [torch.zeros(1) for _ in range(self.size)]
            collective.allgather(losses, errors.square().mean().reshape(1))
            results += [loss.item() for loss in losses]
        collective.reduce(summed := torch.tensor([self.rank + 1.0]), 0)
        collective.reducescatter(part := torch.zeros(1), losses)
        (collective.recv if self.rank else collective.send)(summed, 1 - self.rank)
        collective.barrier()
        collective.destroy_collective_group()
        return [*results, summed.item(), part.item()], dict(total())


if __name__ == "__main__":
    ray.init(
        num_cpus=RANKS,
        num_gpus=0,
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=80 << 20,
        _node_ip_address="127.0.0.1",
    )
    actors = [Actor.remote(rank, RANKS) for rank in range(RANKS)]
    print(json.dumps(ray.get([actor.run.remote() for actor in actors])))
