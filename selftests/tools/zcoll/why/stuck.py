#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll why, and the messages of timeouts, on one node."""

import os
import re
import signal

from actors import (
    PROGRAMS,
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


def test_a_stopped_rank_is_named() -> None:
    ranks = job(4)
    do(ranks, "sum 0 411")
    ranks[3].stop()
    tell(ranks, "sum")
    says(
        ranks[0].pid,
        r"^job \w{16} \(actor, 4 of 4 ranks seen\) is stuck$",
        f"^  allreduce #412 on 'grads': ranks 0-2 have waited {SECONDS}; "
        f"{pid(ranks, 3)} has not entered, last finished #411, and is stopped$",
    )
    (found,) = report(ranks[3].pid)["jobs"]
    (stall,) = found["stalls"]
    assert (stall["sequence"], stall["waiting"]) == (412, [0, 1, 2]), stall
    assert [(it["rank"], it["state"]) for it in stall["awaited"]] == [(3, "stopped")]
    history = [(it["sequence"], it["finished"]) for it in found["ranks"][0]["history"]]
    assert history == [(n, n < 412) for n in range(397, 413)], history
    # Being looked at has not made any rank seem dead to the others.
    os.kill(ranks[3].pid, signal.SIGCONT)
    succeed(ranks)
    says(found["job"][:8], "is healthy: no rank has waited 0.1 s$", status=0)


def test_late_ranks_and_the_last_operations() -> None:
    ranks = job(4)
    do(ranks, "sum 0 1 first")
    ranks[0].tell("send 0 1 weights")
    ranks[1].tell("recv 0 0")
    succeed(ranks[:2])
    tell(ranks[::2], "barrier 0 0 epoch")
    late = "has not entered, last finished #1, and is running outside zcoll"
    says(
        ranks[0].pid,
        rf"barrier #2 \(epoch\) on 'grads': ranks 0, 2 have waited {SECONDS}; "
        f"{pid(ranks, 1)} {late}; {pid(ranks, 3)} {late}$",
    )
    out, _ = harness.run(*WHY, "--last", ranks[0].pid, status=1)
    assert (
        f"  rank 0 (pid {ranks[0].pid}) on 'grads', 3 calls, 0 queued:\n"
        "    allreduce #1 (first), 8 B\n"
        "    send (weights) with rank 1, 1048576 B\n"
        "    barrier #2 (epoch), 0 B, not finished\n"
    ) in out, out


def test_crossed_communicators() -> None:
    for second in ("split 1 0 loss", "init 1 0 loss"):
        ranks = job(2)
        do(ranks, second)
        ranks[0].tell("sum 0")
        ranks[1].tell("barrier 1")
        out = says(ranks[0].pid, "is deadlocked$", r"^  deadlock: .*\)$")
        (cycle,) = re.findall("deadlock: .*", out)
        assert re.search(rf"allreduce #\d on 'grads' for {pid(ranks, 1)}", cycle), out
        assert re.search(f"barrier #1 on 'loss' for {pid(ranks, 0)}", cycle), out
    (cycle,) = [it for one in report(ranks[0].pid)["jobs"] for it in one["deadlocks"]]
    assert sorted((it["rank"], it["awaits"]) for it in cycle) == [(0, 1), (1, 0)]


def test_a_chain_of_messages_is_followed() -> None:
    ranks = job(4)
    ranks[0].tell("recv 0 1")
    ranks[1].tell("send 0 2")
    ranks[3].tell("recv 0 -1")
    ranks[2].stop()
    out = says(
        ranks[0].pid,
        f"recv on 'grads': rank 0 has waited {SECONDS}; {pid(ranks, 1)} has not sent "
        rf"\(up to 1048576 B, tag 7\), .* "
        f"waits in send on 'grads' for {pid(ranks, 2)}\n"
        f"    the chain ends at {pid(ranks, 2)} on 'grads', which is stopped$",
        rf"{pid(ranks, 2)} has not received \(1048576 B, tag 7\)",
        f"rank 3 has waited {SECONDS}; any rank has not sent",
    )
    assert "deadlock" not in out, out
    os.kill(ranks[2].pid, signal.SIGCONT)
    ranks[2].tell("recv 0 0")
    out = says(ranks[0].pid, "deadlock: .*, which .*, which ")
    assert pid(ranks, 3).replace("\\", "") not in out.split("deadlock: ")[1], out


def test_calls_that_do_not_block() -> None:
    ranks = job(2)
    do(ranks[:1], "&sum 0 3")
    says(ranks[0].pid, f"#1 on 'grads': rank 0 has waited {SECONDS} in the background")
    (found,) = report(ranks[0].pid)["jobs"]
    assert [rank["queued"] for rank in found["ranks"]] == [2, 0], found
    do(ranks[1:], "sum 0 3")
    do(ranks[:1], *["&recv 0 1"] * 20)
    ranks[0].tell("barrier")
    says(ranks[0].pid, "rank 0 has 8 more slow waits", "barrier #4 on 'grads': rank 0")
    ranks[1].tell("barrier")
    succeed(ranks)
    tell(ranks, "spin")
    says(ranks[0].pid, "is healthy", status=0)


def test_two_jobs_are_kept_apart() -> None:
    stuck, sound = job(2, "one"), job(2, "other")
    do(sound, "split 1 0 a", "split 2 0 b", "split 3 0 c", "destroy 2")
    stuck[0].tell("sum")
    says(stuck[1].pid, r"\A.* is stuck\n.* on 'one': .*\n\Z")
    says(sound[0].pid, r"\A.* is healthy.*\n\Z", status=0)
    jobs = {it["verdict"]: it for it in report(os.getpid())["jobs"]}
    names = sorted(rank["name"] for rank in jobs.pop("healthy")["ranks"])
    assert names == sorted(["a", "c", "other"] * 2) and list(jobs) == ["stuck"], jobs


def test_a_dead_rank() -> None:
    ranks = job(2)
    ranks[0].tell("sum")
    says(ranks[0].pid, "is stuck")
    ranks[0].stop()
    ranks[1].process.kill()
    says(ranks[0].pid, f"{pid(ranks, 1)} has not entered, .*, and is dead$")
    os.kill(ranks[0].pid, signal.SIGCONT)
    says(ranks[0].pid, r"\) has failed$", "rank 0 has failed on 'grads': .* died")


def test_timeouts_say_the_same() -> None:
    ranks = job(3)
    do(ranks, "sum 0 5", "split 1 0 mail")
    ranks[2].stop()
    ranks[0].tell("!sum")
    assert re.fullmatch(
        "allreduce #7 on 'grads': timed out waiting for rank 1, rank 2: rank 0 gave up "
        f"after 0.3 s; {pid(ranks, 1)} has not entered, last finished #6; "
        f"{pid(ranks, 2)} has not entered, last finished #6, and is stopped",
        said := ranks[0].answer(),
    ), said
    ranks[1].tell("barrier 1")
    says(ranks[1].pid, "barrier #1 on 'mail'")
    ranks[0].tell("!recv 1 1")
    assert re.fullmatch(
        "recv on 'mail': timed out waiting for rank 1 to send: rank 0 gave up after "
        f"0.3 s; {pid(ranks, 1)} is in barrier #1, has finished no collective",
        said := ranks[0].answer(),
    ), said


def test_a_late_failure_names_the_call_that_was_made() -> None:
    for call, label in (("split", ""), ("dup", r" \(dup\)")):
        ranks = job(2)
        ranks[1].tell(f"{call} 1 0")
        says(ranks[1].pid, f"split #1{label} on 'grads': rank 1 has waited")
        ranks[1].stop()
        ranks[0].tell(f"!{call} 1 0 new")
        said = ranks[0].answer()
        assert said.startswith(f"{call} on 'new': timed out waiting for rank 1"), said


def test_names_are_only_text() -> None:
    ranks = job(2, 'é"\\%s\x1b[2J\udcff\u202e')
    ranks[0].tell("sum 0 1 \r" + "x" * 61 + "é")
    name, label = 'é"\\%s?[2J????', "?" + "x" * 61 + "?"
    says(ranks[0].pid, re.escape(f"#1 ({label}) on '{name}': "))
    (stall,) = report(ranks[0].pid)["jobs"][0]["stalls"]
    assert (stall["name"], stall["label"]) == (name, label), stall


def test_corrupt_and_foreign_boards() -> None:
    flaws = dict.fromkeys(["offset", "loop", "rank", "awaited", "node"], "is corrupt")
    flaws |= {
        "roster": "is corrupt",
        "choices": "is corrupt",
        "magic": "no board",
        "version": "version 999",
    }
    forged = {flaw: Rank(PROGRAMS / "forge", flaw) for flaw in flaws}
    succeed(list(forged.values()))
    found = {it["pid"]: it["problem"] for it in report(os.getpid(), 3)["others"]}
    for flaw, words in flaws.items():
        assert words in found[forged[flaw].pid], (flaw, found)
    noisy = Rank(PROGRAMS / "forge", "noise")
    succeed([noisy])
    out = says(noisy.pid, "rank 1 is on h{63}: run 'zcoll why' there too")
    assert out.isascii() and out.replace("\n", "").isprintable(), out
    assert report(noisy.pid)["jobs"][0]["ranks"][0]["name"] == "?" * 63


def test_no_job_and_bad_arguments() -> None:
    says(os.getpid(), r"^pid \d+ is not in a zcoll job", status=3)
    says("0123456789abcdef", "^no job 0123456789abcdef is running", status=3)
    for words in (["x"], ["0"], ["1", "2"], ["a" * 17], ["--after", "nan"], ["-z"]):
        assert "--help" in harness.run(*WHY, *words, status=2)[1]
    alone = cast([[], []])[0]
    alone.tell("init")
    says(alone.pid, "waiting for other ranks in zcoll_init", status=3)


if __name__ == "__main__":
    harness.main(globals())
