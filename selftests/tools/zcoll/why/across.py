#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll why, and the messages of timeouts, in a job that spans nodes."""

import re

from actors import SECONDS, Rank, cast, do, pid, says, tell

# isort: split
from cluster import NODES, main, on

A, B, _ = NODES


def job() -> list[Rank]:
    ranks = cast([on(A), on(A), on(B), on(B)], f"{A}:7700")
    do(ranks, "init 0 0 grads", "sum 0 5")
    return ranks


def test_no_job() -> None:
    says(None, "^no zcoll job is running", status=3)


def test_a_stopped_rank_is_named() -> None:
    ranks = job()
    ranks[3].stop()
    tell(ranks[:3], "sum")
    says(
        None,
        f"allreduce #6 on 'grads': ranks 0-2 have waited {SECONDS}; "
        f"{pid(ranks, 3)} has not entered, last finished #5, and is stopped$",
    )


def test_the_other_host_is_named() -> None:
    ranks = job()
    tell(ranks[:2], "sum")
    # A /proc that shows only the ranks of A, as on a host of their own.
    script = "".join(f"mount -t tmpfs none /proc/{it.pid}/fd; " for it in ranks[2:])
    says(
        None,
        "2 of 4 ranks seen",
        f"ranks 0-1 have waited {SECONDS}; "
        f"rank 2 is on {B}: run 'zcoll why' there too$",
        prefix=["unshare", "--mount", "sh", "-ec", script + 'exec "$@"', "sh"],
    )


def test_timeouts() -> None:
    ranks = job()
    do(ranks, "split 1 0 mail")
    ranks[2].tell("!sum")
    near = f"{pid(ranks, 3)} has not entered, last finished #6$"
    assert re.search(near, said := ranks[2].answer()), said
    do(ranks, "sum 1 2")
    ranks[0].tell("!recv 1 3")
    far = f"; rank 3 was last known to enter #2; 'zcoll why' on {B} sees more"
    assert (said := ranks[0].answer()).endswith(far), said


if __name__ == "__main__":
    main(globals())
