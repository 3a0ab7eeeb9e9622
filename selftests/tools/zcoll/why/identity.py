#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The tools' view of ranks that name their job, communicators and waits."""

import json
import os
import tempfile
from typing import Any

from actors import (
    SECONDS,
    WHY,
    Rank,
    cast,
    do,
    harness,
    job,
    pid,
    report,
    says,
    succeed,
    tell,
)

JOB = os.getpid()
ID = f"{JOB:016x}"


def named_job(size: int, *prefix: object) -> list[Rank]:
    """By rank in the job, which is the reverse of that in a communicator."""
    ranks = cast([prefix] * size)[::-1]
    do(ranks, f"identity 0 {JOB}")
    return ranks


def processes() -> list[Any]:
    sample = json.loads(harness.run(harness.ZCOLL, "ps", "--json")[0])
    return [it for it in sample["processes"] if it["job"] == ID]


def test_a_job_is_seen_before_it_has_a_communicator() -> None:
    ranks = named_job(3)
    says(
        ID,
        rf"\Ajob {ID} \(actor, 3 of 3 ranks seen\) has ranks outside zcoll\n"
        f"  ranks 0-2 have been outside zcoll for {SECONDS} or more",
        status=0,
    )
    seen = [(it["rank"], it["pid"]) for it in processes()]
    assert seen == [(n, rank.pid) for n, rank in enumerate(ranks)], seen
    do(ranks, "identity 0 0")
    says(ranks[0].pid, "is not in a zcoll job", status=3)


def test_ranks_outside_are_watched_for_as_long_as_a_wait_must_last() -> None:
    ranks = named_job(4)
    do(ranks, "init 0 0 world")
    tell(ranks[:2], "split 1 0 busy")
    tell(ranks[2:], "split 1 1 idle")
    succeed(ranks)
    tell(ranks[:2], "spin 1")
    (found,) = json.loads(harness.run(*WHY, "--after=500ms", "--json", ID)[0])["jobs"]
    outside = [it.get("outside_seconds", 0) >= 0.5 for it in found["processes"]]
    assert (found["verdict"], outside) == ("outside", [0, 0, 1, 1]), found
    tell(ranks[2:], "spin 1")
    says(ID, r"\A.* is healthy.*\n\Z", status=0)


def test_communicators_make_one_job_with_its_ranks() -> None:
    ranks = named_job(4)
    do(ranks, "init 0 0 world", "init 2 0 other")
    tell(ranks[::2], "split 1 0")
    tell(ranks[1::2], "split 1 1")
    succeed(ranks)
    do(ranks[1::2], "name 1 0 odd")
    ranks[3].tell("sum 1")
    says(
        ranks[0].pid,
        rf"\Ajob {ID} \(actor, 4 of 4 ranks seen\) is stuck\n"
        f"  allreduce #1 on 'odd': rank 3 has waited {SECONDS}; {pid(ranks, 1)} has",
    )
    (found,) = report(ranks[0].pid)["jobs"]
    (awaited,) = found["stalls"][0]["awaited"]
    assert (awaited["rank"], awaited["job_rank"]) == (1, 1), awaited
    assert len(found["ranks"]) == 12, found
    table = harness.run(harness.ZCOLL, "ps")[0].splitlines()
    (row,) = [it for it in table if it.split()[:3] == [ID, "3/4", str(ranks[3].pid)]]
    assert row.endswith("actor 'odd' in allreduce #1"), row


def test_a_wait_in_the_host() -> None:
    ranks = named_job(4)
    do(ranks, "init 0 0 world")
    do(ranks[1:3], "activity 0 0 MPI_Bcast on \x1brow")
    ranks[0].tell("barrier")
    says(
        ID,
        "is stuck$",
        rf"{pid(ranks, 2)} has not entered, .*, and waits in MPI_Bcast on \?row;",
        rf"\n  MPI_Bcast on \?row: ranks 1-2 have waited {SECONDS}\n  rank 3 has been",
    )
    doing = [it["activity"] for it in processes()]
    assert doing == [None, *["MPI_Bcast on ?row"] * 2, None], doing
    tell(ranks[1:], "barrier")
    succeed(ranks)
    says(ID, r"is stuck\n  MPI_Bcast")
    do(ranks[1:3], "activity")
    says(ID, "ranks 0-3 have been outside", status=0)


def test_a_wait_in_a_later_init() -> None:
    ranks = job(2)
    ranks[1].tell("init 1")
    says(ranks[0].pid, rf"is stuck\n  zcoll_init: rank 1 has waited {SECONDS}$")
    ranks[0].tell("init 1")
    succeed(ranks)
    says(ranks[0].pid, "is healthy", status=0)


def test_a_child_is_in_no_job() -> None:
    (parent,) = named_job(1)
    do([parent], "activity 0 0 the parent's wait", "fork 0 60")
    says(parent.pid, "the parent's wait: rank 0", "the child's wait: rank 0")
    assert [it["pid"] for it in processes()] == [parent.pid]


def test_names_in_messages_and_reports() -> None:
    folder = tempfile.TemporaryDirectory()
    trace = f"{folder.name}/t.json"
    ranks = named_job(2, "env", f"ZCOLL_TRACE_DIR='{folder.name}'")
    do(ranks, "init", "split 1 0", "split 2 0", "split 3 0", "sum 1 2", "sum 2 3")
    do(ranks, "sum 3 4", "name 3 0 late", "sum 3 1")
    ranks[0].tell("!sum 3")
    assert (said := ranks[0].answer()).startswith("allreduce #6 on 'late': "), said
    harness.run(harness.ZCOLL, "trace", "-o", trace, "--merge", folder.name)
    found = json.loads(harness.run(harness.ZCOLL, "report", "--json", trace)[0])
    assert {it["rank"]: it["pid"] for it in found["ranks"]} == {
        n: rank.pid for n, rank in enumerate(ranks)
    }
    rows = sorted((it["calls"], it["comm_name"]) for it in found["communicators"])
    assert rows == [(4, ""), (6, ""), (6, ""), (11, "late")], rows


if __name__ == "__main__":
    harness.main(globals())
