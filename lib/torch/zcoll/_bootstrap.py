# SPDX-License-Identifier: MIT
"""Hand a root id from rank 0 to the others, through a group's store.

The store may hold the keys of an earlier group of the same name, or of a job that
crashed at any point. So no value counts unless it repeats a random word that its
reader has just made up:

    call        rank 0's word
    answer/R    that word, one of rank R's, and R's number of channels
    reply/WORD  for the rank whose word that is: the id, or "!" and an error

Waits poll, so that they answer Ctrl-C and can name the ranks that are missing.
"""

import contextlib
import secrets
import time
from collections.abc import Iterator, Sequence

import torch.distributed as dist

from . import _C

LONGEST_PAUSE = 0.1
MOST_NAMED = 8


def name_ranks(ranks: list[int]) -> str:
    names = ", ".join(map(str, ranks[:MOST_NAMED]))
    if len(ranks) > MOST_NAMED:
        names += f" and {len(ranks) - MOST_NAMED} more"
    return names


class Bootstrap:
    """@known_as gives the numbers by which errors call the ranks, if not their own."""

    def __init__(
        self, store: dist.Store, size: int, seconds: float, known_as: Sequence[int] = ()
    ) -> None:
        self.known_as = known_as or range(size)
        self.store = store
        self.size = size
        self.seconds = seconds
        self.word = secrets.token_hex(16)

    def read(self, key: str) -> str:
        key = f"zcoll/{key}"
        return str(self.store.get(key).decode()) if self.store.check([key]) else ""

    def write(self, key: str, value: str) -> None:
        self.store.set(f"zcoll/{key}", value)

    def attempts(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        while (waited := time.monotonic() - start) < self.seconds:
            time.sleep(min(LONGEST_PAUSE, 0.0005 + waited / 8))
            yield

    def answer_of(self, rank: int, call: str) -> list[str]:
        fields = self.read(f"answer/{rank}").split()
        return fields[1:] if fields[:1] == [call] else []

    def timeout(self, missing: list[int]) -> str:
        names = name_ranks([self.known_as[rank] for rank in missing])
        return f"init: timed out after {self.seconds:g} s waiting for rank {names}"

    def serve(self, channels: int) -> str:
        answers: dict[int, list[str]] = {}
        missing = list(range(1, self.size))
        self.write("call", self.word)
        for _ in self.attempts():
            while missing and (answer := self.answer_of(missing[-1], self.word)):
                answers[missing.pop()] = answer
            if not missing:
                break
        for rank in missing:
            if answer := self.answer_of(rank, self.word):
                answers[rank] = answer
        missing = [rank for rank in missing if rank not in answers]
        reply = "!" + self.timeout(missing) if missing else _C.create_id()
        for rank, (_word, theirs) in answers.items():
            if int(theirs) != channels:
                reply = (
                    f"!init: ranks disagree on channels: rank 0 has {channels}, "
                    f"rank {rank} has {theirs}"
                )
        for word, _theirs in answers.values():
            self.write(f"reply/{word}", reply)
        return reply

    def join(self, rank: int, channels: int) -> str:
        answered = ""
        for _ in self.attempts():
            if reply := self.read(f"reply/{self.word}"):
                # The id is a secret; but not every store can delete.
                with contextlib.suppress(RuntimeError):
                    self.store.delete_key(f"zcoll/reply/{self.word}")
                return reply
            if (call := self.read("call")) != answered:
                self.write(f"answer/{rank}", f"{call} {self.word} {channels}")
                answered = call
        others = range(1, self.size) if answered else ()
        missing = [other for other in others if not self.answer_of(other, answered)]
        return "!" + self.timeout(missing or [0])

    def root_id(self, rank: int, channels: int) -> str:
        reply = self.join(rank, channels) if rank else self.serve(channels)
        if reply.startswith("!"):
            raise dist.DistBackendError(f"zcoll: {reply[1:]}")
        return reply
