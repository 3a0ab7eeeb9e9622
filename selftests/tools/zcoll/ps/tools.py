#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll ps and zcoll top, with no module."""

import json
import os
import re
import signal
import termios
from pathlib import Path

from watched import (
    MIB,
    ZCOLL,
    Job,
    as_user,
    follow,
    harness,
    named,
    next_event,
    ps,
    unique,
)

ENTER, LEAVE = "\033[?1049h", "\033[?1049l"
# Prometheus's own parser, which Debian installs for its own Python.
PARSE = """
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = parse(sys.stdin.read())
print(json.dumps([[f.type, *s[:3]] for f in families for s in f.samples]))
"""


def test_ranks_and_counts() -> None:
    name = unique("counts")
    job = Job(name)
    before = named(ps(), name)
    job.tell("r")
    harness.wait_until(lambda: named(ps(), name)[1]["calls"] == 5)
    ranks = named(ps(), name)
    comms = [rank["communicators"][0] for rank in ranks]
    assert [(comm["rank"], comm["size"]) for comm in comms] == [(0, 2), (1, 2)]
    assert comms[0]["job"] == comms[1]["job"]
    assert ranks[0]["calls"] - before[0]["calls"] == 3
    assert comms[0]["operation"] is None
    assert comms[1]["operation"]["name"] == "broadcast"
    text = harness.run(ZCOLL, "ps", "--long")[0]
    for rank, comm in zip(ranks, comms, strict=True):
        assert Path(f"/proc/{rank['pid']}/cmdline").read_text().endswith(name + "\0")
        assert (rank["uid"], rank["state"]) == (os.getuid(), "running")
        assert rank["bytes"]["map"] == comm["bytes"]["map"] == MIB
        assert rank["rates"]["calls"] == 0
        start = f"^{comm['job']} +{comm['rank']}/2 +{rank['pid']} "
        assert re.search(f"{start}.* running .* job '{name}'", text, re.M), text
        assert re.search(f"{start} +{comm['calls']} '{name}'", text, re.M), text
    assert f"'{name}' in broadcast #" in text

    os.kill(ranks[1]["pid"], signal.SIGSTOP)
    harness.wait_until(lambda: named(ps(), name)[1]["state"] == "stopped")
    os.kill(ranks[1]["pid"], signal.SIGCONT)
    job.end()
    assert not named(ps(), name)


def test_rates_follow_the_counts() -> None:
    name = unique("rates")
    Job(name).tell("g")

    def moved() -> bool:
        out, _ = harness.run(ZCOLL, "top", "--json", "--interval=0.05", "--count=2")
        one, two = (named(json.loads(line), name)[0] for line in out.splitlines())
        calls = two["calls"] - one["calls"]
        size, rates = two["bytes"]["map"] - one["bytes"]["map"], two["rates"]
        if not calls or not size:
            return False
        seconds = calls / rates["calls"]
        assert seconds >= 0.049
        assert abs(rates["bytes"]["map"] * seconds / size - 1) < 0.01, two
        assert rates["bytes"]["tcp"] == 0
        return True

    harness.wait_until(moved, 30)


def test_choices_and_their_costs() -> None:
    name = unique("choices")
    Job(name, ZCOLL_AUTOTUNE="on", ZCOLL_TUNING="none", ZCOLL_PATHS="").tell("g")

    def choices() -> list:
        return named(ps(), name)[0]["communicators"][0]["choices"]

    harness.wait_until(lambda: any(kind["passes"] for kind in choices()), 30)
    (kind,) = choices()
    assert (kind["operation"], kind["from_bytes"]) == ("allreduce", MIB)
    assert kind["memory"] == "library"
    inputs = [option for option in kind["options"] if option["of"] == "input"]
    assert [option["name"] for option in inputs] == ["staged", "direct"]
    assert all(option["cost"] > 0 and not option["fixed"] for option in inputs)
    comm = named(ps(), name)[0]["communicators"][0]
    text = harness.run(ZCOLL, "ps", "--long")[0]
    line = f"^{comm['id']} allreduce from 1M in library memory, .* input=\\w+ \\("
    assert len(re.findall(line, text, re.M)) == 1, text


def test_choices_for_messages() -> None:
    name = unique("ways")
    Job(name, ZCOLL_AUTOTUNE="on", ZCOLL_TUNING="none", ZCOLL_PATHS="").tell("m")
    comm = named(ps(), name)[1]["communicators"][0]
    (kind,) = comm["choices"]
    assert (kind["operation"], kind["from_bytes"]) == ("recv", MIB // 2)
    assert (kind["memory"], kind["sender"]) == ("library", 0)
    costs = {option["name"]: option["cost"] for option in kind["options"]}
    assert list(costs) == ["direct", "ring", "stream"] and min(costs.values()) == 1, (
        costs
    )
    text = harness.run(ZCOLL, "ps", "--long")[0]
    line = f"^{comm['id']} rank 1: recv from 512K in library .* way=\\w+ \\("
    assert re.search(line, text, re.M), text


def test_hostile_names_and_prometheus() -> None:
    prefix = unique("odd")
    job = Job(prefix + '"},x="\\n\n\033[2J\udcff é')
    name = prefix + '"},x="\\n??[2J? é'
    job.tell("r")
    assert len(named(ps(), name)) == 2
    text = harness.run(ZCOLL, "ps", "-l")[0]
    assert text.count(name) == 4 and "\033" not in text

    text = harness.run(ZCOLL, "ps", "--prometheus")[0]
    series = json.loads(harness.run("/usr/bin/python3", "-c", PARSE, stdin=text)[0])
    assert {kind for kind, *_ in series} == {"counter", "gauge"}
    assert len({str(line[:3]) for line in series}) == len(series)
    ours = [labels for _, _, labels, _ in series if labels.get("name") == name]
    assert [labels["rank"] for labels in ours] == ["0", "1"]
    labels = {key: ours[0][key] for key in ("pid", "process")} | {"path": "map"}
    assert ["counter", "zcoll_bytes_total", labels, MIB] in series


def test_another_user_is_unseen() -> None:
    names = [unique("first"), unique("second"), unique("root")]
    users = [as_user(60001), as_user(60002), []]
    for name, user in zip(names, users, strict=True):
        Job(name, *user)
    seen = [[len(named(ps(*user), name)) for name in names] for user in users]
    assert seen[:2] == [[2, 0, 0], [0, 2, 0]], seen
    # In a container, root may lack the right to look into others' processes.
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    others = 2 if int(effective[0], 16) >> 19 & 1 else 0
    assert seen[2] == [others, others, 2], seen


def test_follow() -> None:
    name = unique("follow")
    follower, job = follow(), Job(name)
    pid = next_event(follower, event="open", name=name, rank=1)["pid"]
    assert pid == named(ps(), name)[1]["pid"]
    text = harness.run(ZCOLL, "ps", "--follow", "--count", "2")[0]
    assert len(re.findall(r"^[\d:]{8} \w+ +pid ", text, re.M)) == 2, text
    job.end()
    next_event(follower, event="close", name=name, pid=pid)


def test_top_restores_the_terminal() -> None:
    for key, status in (("q", 0), ("\003", -signal.SIGINT), ("", -signal.SIGTERM)):
        terminal = harness.Terminal(ZCOLL, "top", "-i", "0.02")
        terminal.expect("CALLS/s", 3)
        assert not termios.tcgetattr(terminal.fd)[3] & termios.ECHO
        terminal.type(key)
        if not key:
            terminal.process.terminate()
        terminal.process.wait()
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
        seen = terminal.finish(status)
        assert seen.startswith(ENTER) and seen.endswith(LEAVE), seen
    seen = harness.Terminal(ZCOLL, "top", "-i", "0.02", "-n", "2").finish()
    assert seen.split(LEAVE)[1].startswith("JOB ")
    text = harness.run(ZCOLL, "top", "-i", "0.02", "-n", "3")[0]
    assert text.count("CALLS/s") == 3 and "\033" not in text


def test_bad_options() -> None:
    for words, cause in {
        "ps --json --prometheus": "not both",
        "ps --follow --prometheus": "no form for events",
        "ps 12": "unexpected argument '12'",
        "top --follow": "zcoll ps --follow",
        "top --interval nan": "--interval takes",
        "top --count 0": "--count takes",
    }.items():
        assert cause in harness.run(ZCOLL, *words.split(), status=2)[1]


harness.main(globals())
