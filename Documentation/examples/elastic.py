# SPDX-License-Identifier: MIT
"""Train with DDP on three ranks. Rank 0 is killed, and a new process replaces it.

    python elastic.py

Without arguments this is the launcher, which holds the store and starts a rank again
when it dies. Prints, in any order:

    rank 0 starts at step 0
    rank 1 starts at step 0
    rank 2 starts at step 0
    rank 0 starts at step 5
    rank 1 starts at step 5
    rank 2 starts at step 5
    the loss has fallen
"""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
import zcoll.elastic
from torch.nn.parallel import DistributedDataParallel

RANKS = 3
STEPS = 20
FATAL_STEP = 5


def say(line: str) -> None:
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def work(port: int, rank: int, life: int) -> None:
    model = torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)

    def loss_of(module: torch.nn.Module, seed: int) -> torch.Tensor:
        batch = torch.randn(32, 16, generator=torch.Generator().manual_seed(seed))
        loss: torch.Tensor = (module(batch).squeeze() - batch.sum(1)).square().mean()
        return loss

    def train(progress: zcoll.elastic.Progress) -> None:
        say(f"rank {rank} starts at step {progress.step}")
        ddp = DistributedDataParallel(model)
        for step in progress.steps(STEPS):
            if (rank, life, step) == (0, 0, FATAL_STEP):
                os.kill(os.getpid(), signal.SIGKILL)
            optimizer.zero_grad()
            loss_of(ddp, step * RANKS + rank).backward()
            optimizer.step()

    before = loss_of(model, 0).item()
    zcoll.elastic.run(
        train,
        {"model": model, "optimizer": optimizer},
        store=dist.TCPStore("127.0.0.1", port),
        rank=rank,
        world_size=RANKS,
    )
    if rank == 0 and loss_of(model, 0).item() < before / 100:
        say("the loss has fallen")


def launch() -> int:
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

    def supervise(rank: int) -> int:
        for life in range(3):
            arguments = map(str, (store.port, rank, life))
            status = subprocess.call([sys.executable, __file__, *arguments])
            if status != -signal.SIGKILL:
                break
        return status

    with ThreadPoolExecutor(RANKS) as pool:
        return any(pool.map(supervise, range(RANKS)))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(launch())
    work(*map(int, sys.argv[1:]))
