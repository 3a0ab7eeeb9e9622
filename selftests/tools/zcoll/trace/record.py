#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll trace and the file sink, on real jobs."""

import json
import os
import re
import signal
from pathlib import Path

from traces import (
    REPORT,
    SUBJECT,
    TRACE,
    events,
    harness,
    main,
    need_namespaces,
    operations,
    processes,
    record,
    report,
    write_part,
)

run, start, ZCOLL = harness.run, harness.start, harness.ZCOLL
HOSTILE = [
    b'"quoted" \\ back\\n %s%n',
    bytes(range(1, 32)) + b"\x7f",
    b"</script><script>alert(1)</script><!-- @DATA@",
    b"\x1b[2J\x1b]0;title\x07 \xc2\x9b31m \xe2\x80\xae",
    b"\xff\x9b \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82",
    "größe 勾配 🚀 \u2028".encode(),
    b"\xfe" * 4096,
]


def test_late_rank_is_named():
    record(4, "repeat", 150, 2)
    text, found = run(*REPORT, "t.json")[0], report()
    assert "\nRank 2 (pid " in text and found["straggler"] == 2, text
    assert [rank["calls"] for rank in found["ranks"]] == [150] * 4
    assert 0 < found["ranks"][0]["wait_us"] <= found["ranks"][0]["time_us"]
    assert os.listdir() == ["t.json"]


def test_sizes_and_paths():
    bench = [ZCOLL, "bench", *harness.QUICK, "-b1M", "-e1M", "--memory", "zcoll"]
    run(*TRACE, *harness.ranks(2), *bench)
    [row] = [row for row in report()["sizes"] if row["up_to"] == 1 << 20]
    calls = [call for call in operations() if call["args"]["bytes"] == 1 << 20]
    assert (row["operation"], row["path"]) == ("allreduce", "map")
    assert row["bytes"] == row["calls"] << 20 and row["calls"] == len(calls)
    assert abs(row["time_us"] - sum(call["dur"] for call in calls)) < 0.01


def test_overlapping_calls_get_tracks():
    record(2, "overlap")
    tracks = {}
    for call in operations():
        assert tracks.get(call["tid"], -1) < call["ts"], call
        tracks[call["tid"]] = call["ts"] + call["dur"]
    assert len({call["tid"] for call in operations() if call["name"] == "recv"}) > 1


def test_hostile_text():
    name = HOSTILE[3] + b"\xff</script>"
    record(
        1, "labels", *map(os.fsdecode, HOSTILE), env={"COMM_NAME": os.fsdecode(name)}
    )
    texts = [label.decode(errors="backslashreplace") for label in HOSTILE]
    assert [call["args"]["label"] for call in operations()] == texts
    assert operations()[0]["args"]["comm_name"] == name.decode(
        errors="backslashreplace"
    )
    assert {row["label"] for row in report()["labels"]} == set(texts)
    assert run(*REPORT, "t.json")[0].replace("\n", "").isprintable()

    run(*REPORT, "--html", "t.html", "t.json")
    page = Path("t.html").read_text("utf-8")
    data = re.search(r'type="application/json">(.*?)</script>', page, re.S)[1]
    assert "<" not in data and set(texts) < set(json.loads(data)["names"])
    assert not re.search(r"https?:|src=|href=", page)

    # Another writer's layout and escapes read the same.
    Path("u.json").write_text(json.dumps({"traceEvents": events()}, indent=1))
    assert {row["label"] for row in report("u.json")["labels"]} == set(texts)


def start_stuck():
    job = start(*TRACE, *harness.ranks(3), SUBJECT, "stuck")

    def both_wait():
        parts = list(Path().glob("t.json.parts-*/*.part"))
        if sum(b"stuck" in part.read_bytes() for part in parts) < 2:
            return False
        run(ZCOLL, "trace", "-o", "now.json", "--merge", *parts)
        return report("now.json")["calls"] == 3

    harness.wait_until(both_wait, 30)
    return job


def check_stuck():
    # A rank that outlives another by a moment may see its call fail.
    calls = [call for call in operations() if call["args"]["label"] == "stuck"]
    assert sorted(call["args"]["rank"] for call in calls) == [1, 2]
    assert all(call["ph"] == "B" or call["args"]["error"] for call in calls)


def test_everything_killed():
    job = start_stuck()
    os.killpg(job.pid, signal.SIGSTOP)
    os.killpg(job.pid, signal.SIGKILL)
    harness.finish(job, -signal.SIGKILL)
    run(*TRACE, "--merge", *Path().glob("t.json.parts-*"))
    check_stuck()
    assert "Unfinished on rank 1: allreduce #2 (stuck)" in run(*REPORT, "now.json")[0]


def test_signal_reaches_the_job():
    job = start_stuck()
    job.terminate()
    job.communicate()
    assert job.returncode in (1, 128 + signal.SIGTERM)
    check_stuck()


def test_single_program_hears_signals():
    script = "trap 'exit 9' USR1; echo up; while sleep 0.01; do :; done"
    job = start(*TRACE, "sh", "-c", script)
    job.stdout.readline()
    job.send_signal(signal.SIGUSR1)
    harness.finish(job, 9)


def test_exit_status():
    assert "no rank wrote" in run(*TRACE, "sh", "-c", "exit 7", status=7)[1]
    assert report()["calls"] == 0
    run(*TRACE, "sh", "-c", "kill -9 $$", status=137)
    Path("t.json").write_text("kept")
    assert "cannot run" in run(*TRACE, "./absent", status=127)[1]
    assert Path("t.json").read_text() == "kept"
    run(ZCOLL, "trace", "-o", "absent/t.json", "touch", "ran", status=125)
    run(*TRACE, "--max-size", "0", "touch", "ran", status=2)
    assert os.listdir() == ["t.json"]


def check_drops(calls):
    found = report()
    assert all(0 < rank["calls"] < calls for rank in found["ranks"]), found
    assert {rank["calls"] + rank["dropped"] for rank in found["ranks"]} == {calls}
    assert f"full disk: {found['dropped']}." in run(*REPORT, "t.json")[0]


def test_size_limit():
    said = record(2, "repeat", 200, options=["--max-size", "8K", "--parts", "p"])
    check_drops(200)
    assert f"{report()['dropped']} dropped" in said
    assert [part.stat().st_size <= 8192 for part in Path("p").iterdir()] == [True] * 2


def test_file_size_limit():
    job = ["prlimit", "--fsize=16000000", SUBJECT, "repeat", 5000]
    run(*TRACE, *job, env={"LABEL": "x" * 4000})
    check_drops(5000)


def on_file_system(mount, calls):
    script = f'mount {mount} none p && "$@" && "$0" trace -o t.json --merge p'
    os.mkdir("p")
    job = ["sh", "-c", script, ZCOLL, SUBJECT, "repeat", calls]
    run(*need_namespaces("--mount"), *job, env={"ZCOLL_TRACE_DIR": "p"})


def test_full_disk():
    on_file_system("-t tmpfs -o size=400k", 6000)
    check_drops(6000)


def test_file_system_that_is_not_mapped():
    on_file_system("-t ramfs", 3000)
    assert report()["calls"] == 3000


def test_missing_folder_is_a_notice():
    said = run(SUBJECT, "repeat", 1, env={"ZCOLL_TRACE_DIR": "absent"})[1]
    assert said.count("\n") == 1 and "not traced: ZCOLL_TRACE_DIR=absent" in said


def test_fork():
    # The child abandons what it has inherited.
    run(*TRACE, SUBJECT, "fork", env={"ASAN_OPTIONS": "detect_leaks=0"})
    labels = [(call["pid"], call["args"]["label"]) for call in operations()]
    assert labels == [(1, "before"), *[(2, "child")] * 5, (1, "after")]


def test_bad_parts():
    calls = [(1, n, 100 * n, 100 * n + 50, b"") for n in range(1, 11)]
    write_part("a.part", 0, 3, calls)
    os.truncate("a.part", os.path.getsize("a.part") - 9)
    Path("b.part").touch()
    said = run(*TRACE, "--merge", ".")[1]
    assert "a.part is damaged" in said and "skipping ./b.part" in said
    assert len(operations()) == 9 and processes()[0]["damaged"]
    assert "Ranks missing from the trace: 2" in report()["notes"]
    write_part("c.part", 1, 3, calls, major=2)
    assert "newer zcoll" in run(*TRACE, "--merge", ".", status=1)[1]
    assert "no parts" in run(*TRACE, "--merge", "b.part", status=1)[1]


def peak_kib(*argv):
    """Polled, as a child's rusage starts from this script's."""
    script = (
        '"$@" >/dev/null 2>&1 & while grep VmHWM /proc/$!/status; do sleep .01; done'
    )
    out = run("sh", "-c", f"{script}; wait $!", "sh", *argv)[0]
    return max(map(int, re.findall(r"\d+", out)), default=0)


def test_memory_is_bounded():
    """Keeping 150,000 operations would take more than is allowed here."""
    if b"san.so" in Path(ZCOLL).read_bytes():
        raise harness.Skip("a sanitizer's memory hides ours")
    os.mkdir("p")
    rank = peak_kib("env", "ZCOLL_TRACE_DIR=p", SUBJECT, "repeat", 150000)
    merge = peak_kib(*TRACE, "--merge", "p")
    page = peak_kib(*REPORT, "--html", "t.html", "t.json")
    assert rank < 10000 and merge < 10000 and 0 < page < 20000, (rank, merge, page)
    assert '"calls":150000,' in Path("t.html").read_text("utf-8")
    assert os.path.getsize("t.html") < 4 << 20


main(globals())
