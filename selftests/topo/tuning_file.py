#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Tuning files: what they change, which is read, and what bad ones are told."""

import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

from harness import QUICK, ZCOLL, bench, main, ranks, run

HEADER = "zcoll-tuning 1\n"
folder = tempfile.TemporaryDirectory()
HOME = Path(folder.name)


def named(text):
    path = HOME / "named"
    path.write_bytes(text.encode())
    return {"ZCOLL_TUNING": str(path)}


def found(text):
    path = HOME / "zcoll/tuning"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return {"ZCOLL_TUNING": "", "XDG_CONFIG_HOME": str(HOME)}


def shown(env):
    lines = run(ZCOLL, "tune", "--show", env=env)[0].splitlines()
    return dict(line.split(" = ") for line in lines if " = " in line)


def path_of(env, op, memory, size, count=2):
    options = ["--op", op, "--memory", memory, f"-b{size}", f"-e{size}", *QUICK]
    row = bench(ranks(count), *options, env=env)["results"][0]
    return row["out_of_place"]["path"]


def complaint(env, status):
    return run(*ranks(2), ZCOLL, "bench", "-e8", *QUICK, env=env, status=status)[1]


def test_version_1_is_read_whole():
    path = Path(__file__).resolve().parents[1] / "tuning/version-1"
    lines = [line for line in path.read_text().splitlines()[4:] if line[0] != "#"]
    written = dict(line.split(" = ") for line in lines)
    assert len(written) == 10
    assert written.items() <= shown({"ZCOLL_TUNING": str(path)}).items()


def test_thresholds_choose_the_path():
    env = named(HEADER + "map_min = 64K\nbroadcast_min = 1M\ncma_min = 128K\n")
    assert path_of(env, "allreduce", "zcoll", 65532) == "shm"
    assert path_of(env, "allreduce", "zcoll", "64K") == "map"
    assert path_of(env, "broadcast", "zcoll", 1048572) == "shm"
    assert path_of(env, "broadcast", "zcoll", "1M") == "map"
    assert path_of(env, "allgather", "malloc", "128K") == "shm"
    assert path_of(env, "allgather", "malloc", "256K") == "cma"


def test_results_hold_under_the_defaults_and_the_extremes():
    keys = shown({}).keys()
    least = "".join(f"{k} = {512 if k in ('lane', 'slice') else 0}\n" for k in keys)
    most = "".join(f"{key} = 1G\n" for key in keys)
    for text in ("", least, most):
        for count, memory in ((2, "malloc"), (2, "zcoll"), (3, "zcoll")):
            options = ["--op=all", f"--memory={memory}", "-b3000", "-e1M", "-f7"]
            report = bench(ranks(count), *options, *QUICK, env=named(HEADER + text))
            assert report["results"] and report["error"] is None


def test_as_people_type_it():
    text = "\ufeff# mine\r\n\r\n zcoll-tuning  1\r\n\tlane=8k # é\r\nslice  2 MiB"
    assert {"lane": "8K", "slice": "2M"}.items() <= shown(named(text)).items()
    text = "ZCOLL-TUNING: 1\nLane: 64KB\nslice = '1.5M'\nmap_min = 512 B\n"
    wanted = {"lane": "64K", "slice": "1536K", "map_min": "512"}
    env = {"ZCOLL_TUNING": f' "{named(text)["ZCOLL_TUNING"]}" '}
    assert wanted.items() <= shown(env).items()


def test_a_mistake_is_named_with_its_line():
    for text, message in {
        "": ":1: not a tuning file",
        "lane = 8K\n": ":1: not a tuning file",
        "zcoll-tuning 2\n": ":1: version 2 is from a later zcoll",
        HEADER + "\ncma_mni = 1M": ':3: unknown key "cma_mni" (did you mean cma_min?)',
        HEADER + "lane = 4.096": ":2: lane = 4.096: expected a size such as",
        HEADER + "lane = -1": ":2: lane = -1: expected a size such as",
        HEADER + "lane = 0": ":2: lane = 0: expected a size from 512 to 1G",
        HEADER + "lane = 1000": ":2: lane = 1000: expected a multiple of 512",
        HEADER + f"map_min = {2**64}K": "expected a size from 0 to 1024G",
        HEADER + "lane = 8K\nlane = 8K": ":3: lane is already set on line 2",
        HEADER + "lane = \0": ":2: byte 0x00 in column 8",
        HEADER + "#" * 65536: "too long for a tuning file",
    }.items():
        assert message in complaint(named(text), 1), text


def test_what_is_no_file_is_refused():
    os.mkfifo(HOME / "fifo")
    for name, message in {"fifo": "regular", ".": "folder", "no": "No such"}.items():
        assert message in complaint({"ZCOLL_TUNING": str(HOME / name)}, 1)


def test_a_found_file_applies_and_cannot_fail_a_job():
    env = found(HEADER + "map_min = 1G\n")
    assert path_of(env, "allreduce", "zcoll", "1M") == "shm"
    assert path_of(env | {"ZCOLL_TUNING": "none"}, "allreduce", "zcoll", "1M") == "map"
    env = found(HEADER + "map_min = 1G\nlane = x\n")
    assert complaint(env, 0).count("zcoll/tuning:3: lane = x") == 1
    assert path_of(env, "allreduce", "zcoll", "1M") == "map"


def test_another_machines_file_is_left_out():
    for line in ("cpu = Z80", "caches = 1K 2K 3K"):
        env = named(f"{HEADER}map_min = 1G\n{line}\n")
        assert complaint(env, 0).count("named:3: measured on another kind") == 1
        assert path_of(env, "allreduce", "zcoll", "1M") == "map"


def test_all_ranks_follow_the_first():
    for rank, lane in enumerate(("4K", "64K")):
        (HOME / str(rank)).write_text(f"{HEADER}lane = {lane}\n")
    own = ["sh", "-c", f'ZCOLL_TUNING={HOME}/$ZCOLL_RANK exec "$@"', "sh"]
    report = bench([*ranks(2), *own], "--op=all", "-b1M", "-e1M", *QUICK)
    assert report["results"] and report["error"] is None


if __name__ == "__main__":
    main(globals())
