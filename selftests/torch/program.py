# SPDX-License-Identifier: MIT
"""A user's program, for torchrun. It never imports zcoll, and exits untidily."""

import atexit
import os

import torch
import torch.distributed as dist


def last_words():
    tensor = torch.ones(1)
    dist.all_reduce(tensor, async_op=True).get_future().wait()
    os.write(1, f"at exit {tensor.item():g}\n".encode())


if __name__ == "__main__":
    atexit.register(last_words)
    for _ in range(2):
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group("zcoll")
        total = torch.tensor(dist.get_rank() + 1)
        dist.all_reduce(total)
        os.write(1, f"sum {total.item()}\n".encode())
    spare = dist.new_group()
    never = dist.irecv(torch.ones(1), group=spare).get_future()
    never.then(lambda _: os.write(1, b"given up\n"))
