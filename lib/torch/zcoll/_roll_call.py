# SPDX-License-Identifier: MIT
"""Bring the ranks of an elastic run together, through its store.

Each attempt to make the process group is a generation, G. Keys are never removed:

    G/over          no rank may use G any more
    G/STAGE/R       how many processes have come to that stage as rank R
    G/STAGE         how many ranks have
    finished        the run has ended

A rank may die while it waits for another, and its key then stays. So there are two
stages, and only ranks that were alive when the first was complete reach the second.
"""

import time
from datetime import timedelta

import torch.distributed as dist

from ._bootstrap import LONGEST_PAUSE, MOST_NAMED

STAGES = "here", "ready"


class RollCall:
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        self.store = dist.PrefixStore("zcoll/elastic", store)
        self.rank = rank
        self.size = size
        self.generation = 0
        self.may_have_predecessor = True

    def gather(self, wait: timedelta) -> dist.Store | None:
        """A store for the next group once all ranks are here; None after the end."""
        start = time.monotonic()
        while not self.store.check(["finished"]):
            if self.is_over():
                self.generation += 1
            elif all(self.pass_stage(stage, start, wait) for stage in STAGES):
                return dist.PrefixStore(f"{self.generation}/group", self.store)
        return None

    def pass_stage(self, stage: str, start: float, wait: timedelta) -> bool:
        key = f"{self.generation}/{stage}"
        first, self.may_have_predecessor = self.may_have_predecessor, False
        if self.store.add(f"{key}/{self.rank}", 1) > 1:
            if not first:
                raise ValueError(f"zcoll: two processes are rank {self.rank}")
            self.end_generation()
            return False
        self.store.add(key, 1)
        while self.store.add(key, 0) < self.size:
            if self.is_over() or self.store.check(["finished"]):
                return False
            if (waited := time.monotonic() - start) > wait.total_seconds():
                raise dist.DistBackendError(
                    f"zcoll: timed out after {wait.total_seconds():g} s waiting for "
                    f"rank {self.missing(key)} to join the run"
                )
            time.sleep(min(LONGEST_PAUSE, 0.0005 + waited / 8))
        return True

    def missing(self, key: str) -> str:
        ranks = [r for r in range(self.size) if not self.store.check([f"{key}/{r}"])]
        names = ", ".join(map(str, ranks[:MOST_NAMED]))
        more = len(ranks) - MOST_NAMED
        return f"{names} and {more} more" if more > 0 else names

    def is_over(self) -> bool:
        return bool(self.store.check([f"{self.generation}/over"]))

    def end_generation(self) -> None:
        self.store.set(f"{self.generation}/over", "1")

    def finish(self) -> None:
        self.store.set("finished", "1")
