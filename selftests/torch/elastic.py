# SPDX-License-Identifier: MIT
"""Ranks of a DDP run are killed and replaced, and it ends as an undisturbed one."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch._dynamo  # the optimizers would import it in every rank
import torch.distributed as dist
from jobs import TIMEOUT, Rank, fork, harness, job, moved, raises, run_rank, same, until
from torch import nn
from zcoll import elastic

SIZE = 3
STEPS = 6
EXAMPLE = Path(__file__).resolve().parents[2] / "Documentation/examples/elastic.py"


def run(me, train, state, **options):
    store = dist.FileStore(f"{me.folder}/store", -1)
    options = {"timeout": TIMEOUT, "wait": TIMEOUT} | options
    return elastic.run(
        train, state, store=store, rank=me.rank, world_size=me.size, **options
    )


def learn(me, life, deaths):
    """@deaths has (rank, life, step, where). Replacements have other weights."""

    def may_die(step, where):
        if (me.rank, life, step, where) in deaths:
            os.kill(os.getpid(), signal.SIGKILL)
        if (me.rank, life, step, f"fail {where}") in deaths:
            deaths.remove((me.rank, life, step, f"fail {where}"))
            dist.barrier()

    torch.manual_seed(life)
    model = nn.Sequential(nn.Linear(16, 2048), nn.Tanh(), nn.Linear(2048, 16))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    descriptors = []

    def train(progress):
        ddp = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.05)
        descriptors.append(len(os.listdir("/proc/self/fd")))
        with model[0].weight.register_hook(lambda _: may_die(progress.step, "in")):
            for step in progress.steps(STEPS):
                may_die(step, "before")
                torch.manual_seed(step * SIZE + me.rank)
                batch = torch.randn(8, 16)
                (ddp(batch) - batch).square().mean().backward()
                may_die(step, "after")
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        may_die(STEPS, "before")
        return moved()

    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    paths = run(me, train, state)
    assert not dist.is_initialized()
    assert descriptors[-1] <= descriptors[0] + 2, descriptors
    torch.save(model.state_dict(), me.folder / f"result{me.rank}")
    return paths


def launch(function, size=SIZE):
    """Starts a killed rank again. Returns the files left, and each rank's deaths."""
    with tempfile.TemporaryDirectory() as folder:
        lives = [0] * size

        def start(rank):
            def body(me):
                function(me, lives[rank])

            return fork(lambda: run_rank(body, Rank(rank, size, folder), False))

        running = {start(rank): rank for rank in range(size)}
        try:
            while running:
                time.sleep(0.005)
                for pid in list(running):
                    ended, status = os.waitpid(pid, os.WNOHANG)
                    if not ended:
                        continue
                    rank = running.pop(pid)
                    assert status in (0, signal.SIGKILL), f"rank {rank}: {status:#x}"
                    if status:
                        lives[rank] += 1
                        running[start(rank)] = rank
        finally:
            for pid in running:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        return [torch.load(file) for file in Path(folder).glob("result*")], lives


def ends_as_undisturbed(function, deaths, lives):
    (wanted, *_), _ = launch(lambda me, life: function(me, life, set()))
    results, lived = launch(lambda me, life: function(me, life, deaths))
    assert lived == lives and len(results) == SIZE, lived
    for result in results:
        for name, tensor in wanted.items():
            same(result[name], tensor)


def test_replaced_ranks_change_no_parameter():
    def on_one_node(me, life, deaths):
        paths = learn(me, life, deaths)
        assert paths and paths <= {"shm", "cma", "map"}, paths

    ends_as_undisturbed(
        on_one_node,
        {
            (0, 0, 0, "before"),
            (1, 0, 1, "in"),
            # Two at once.
            (0, 1, 3, "before"),
            (2, 0, 3, "before"),
            # Rank 0 fails before its optimizer has run, and so is behind rank 1.
            (2, 1, 4, "after"),
            (0, 2, 4, "fail after"),
            (1, 1, STEPS, "before"),
        },
        lives=[2, 2, 2],
    )


def test_a_rank_dies_while_it_waits_for_another():
    def wait(me, life):
        store = dist.FileStore(f"{me.folder}/store", -1)
        if (me.rank, life) == (1, 0):
            pid = os.getpid()

            def kill():
                until(lambda: store.check(["zcoll/elastic/0/here/1"]))
                os.kill(pid, signal.SIGKILL)

            fork(kill)
        elif me.rank == 1:
            me.tell("dead")
            until(lambda: store.check(["zcoll/elastic/0/here/0"]))
        else:
            me.hear("dead")
        start = time.monotonic()
        assert run(me, lambda _: dist.get_rank(), {}) == me.rank
        assert time.monotonic() - start < TIMEOUT.total_seconds()

    assert launch(wait, 2)[1] == [0, 1]


@job(2, init=False)
def test_a_rank_that_is_never_replaced_is_named(me):
    def train(progress):
        if me.rank == 1:
            raise KeyError("the program's own")
        dist.barrier()

    if me.rank == 1:
        with raises(KeyError):
            run(me, train, {})
        return
    store = dist.FileStore(f"{me.folder}/store", -1)
    until(lambda: store.check(["zcoll/elastic/0/here/1"]))
    with raises(dist.DistBackendError, "waiting for rank 1 to join the run"):
        run(me, train, {}, wait=timedelta(seconds=2))


@job(2, init=False)
def test_a_failure_that_repeats_ends_the_run(me):
    calls = []

    def train(progress):
        calls.append(progress.step)
        dist.all_reduce(torch.ones(1 + me.rank))

    with raises(dist.DistBackendError, "disagree"):
        run(me, train, {}, first_step=7, retries=2)
    assert calls == [7] * 3


@job(1, init=False)
def test_mistakes_in_an_elastic_run(me):
    with raises(RuntimeError, "shapes cannot be multiplied"):
        run(me, lambda _: torch.ones(2, 3) @ torch.ones(2, 3), {})
    assert run(me, lambda progress: list(progress.steps(2)), {}) == [0, 1]
    with raises(elastic.Finished):
        run(me, print, {})
    me.init()
    with raises(ValueError, "makes the default process group itself"):
        run(me, print, {})


def test_the_elastic_example():
    expected = EXAMPLE.read_text().split("in any order:\n\n")[1].split('"""')[0]
    printed = subprocess.check_output([sys.executable, "-B", EXAMPLE], text=True)
    assert sorted(printed.splitlines()) == sorted(map(str.strip, expected.splitlines()))


if __name__ == "__main__":
    harness.main(globals())
