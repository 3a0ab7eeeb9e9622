#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll run, and the command's own options."""

import os
import re
import resource
import select
import signal
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import ZCOLL, Terminal, finish, main, ranks, run, start, wait_until

# Prints the signals that it gets, one by one, and ends on SIGUSR2. Those sent
# before that one have been passed on by then, and lower numbers come out first.
LISTENER = [
    sys.executable,
    "-c",
    """
import os, signal, sys
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM,
         signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
if sys.argv[1:]:
    os.setpgid(0, 0)
os.write(1, b"ready\\n")
while (info := signal.sigwaitinfo(heard)).si_signo != signal.SIGUSR2:
    os.write(1, f"{signal.Signals(info.si_signo).name}\\n".encode())
""",
]

# Prints three pids: a child, one in its own session, and a daemon deaf to SIGTERM.
FAMILY = """
sleep 60 & echo $!
setsid sleep 60 & echo $!
(trap '' TERM; setsid sleep 60 & echo $!)
"""


def shell(count, script, *options):
    return [*ranks(count, *options), "sh", "-c", script]


def read_lines(job, count):
    return [job.stdout.readline().strip() for _ in range(count)]


def watch(job, count):
    """Pidfds for the next pids that the job prints."""
    return [os.pidfd_open(int(pid)) for pid in read_lines(job, count)]


def all_dead(pidfds):
    return len(select.select(pidfds, [], [], 0)[0]) == len(pidfds)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_version_and_help():
    assert re.fullmatch(r"zcoll \d+\.\d+\.\d+\n", run(ZCOLL, "--version")[0])
    for command in ("run", "info", "bench"):
        assert f"\n  {command} " in run(ZCOLL, "--help")[0]
        assert run(ZCOLL, command, "--help")[0].startswith(f"Usage: zcoll {command}")
    assert "Usage: zcoll run" in run(ZCOLL, "help", "run")[0]
    assert "Usage" in run(ZCOLL, status=2)[1]
    assert "unknown command 'walk'" in run(ZCOLL, "walk", status=2)[1]
    with open("/dev/full", "w") as full:
        assert "cannot write" in run(ZCOLL, "--version", stdout=full, status=1)[1]


def test_bad_options():
    for words, message in {
        "true": "number of ranks",
        "-n 2": "give a command",
        "-n": "-n needs a value",
        "-n 0 true": "from 1 to 1024, not '0'",
        "-n 1025 true": "not '1025'",
        "-n 2x true": "not '2x'",
        "-n 2 --grace nan true": "--grace takes seconds",
        "-n 2 --fast true": "unknown option '--fast'",
        "-n 2 -x true": "unknown option '-x'",
    }.items():
        assert message in run(ZCOLL, "run", *words.split(), status=2)[1], words


def test_identity():
    command = shell(3, "echo $ZCOLL_RANK $ZCOLL_SIZE $ZCOLL_ROOT")
    outer = {"ZCOLL_RANK": "7", "ZCOLL_SIZE": "9", "ZCOLL_ROOT": "@outer"}
    roots = set()
    for env in ({}, outer):
        rows = sorted(line.split() for line in run(*command, env=env)[0].splitlines())
        root = rows[0][2]
        assert rows == [[str(rank), "3", root] for rank in range(3)]
        assert root.startswith("@zcoll-")
        roots.add(root)
    assert len(roots) == 2


def test_arguments_arrive_intact():
    out, _ = run(ZCOLL, "run", "-n1", "printf", "[%s]", "-n", "a b", "", "--help")
    assert out == "[-n][a b][][--help]"


def test_1024_ranks_with_few_descriptors():
    out, _ = run(
        *ranks(1024),
        "printenv",
        "ZCOLL_RANK",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert sorted(map(int, out.split())) == list(range(1024))


def test_ranks_inherit_no_mask_or_descriptor():
    for probe in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert run(*ranks(1), *probe) == run(*probe)


def test_status_with_sigchld_ignored():
    run(
        *shell(2, "exit 3"),
        status=3,
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    )


def test_others_report_after_a_failure():
    script = "[ $ZCOLL_RANK = 1 ] && exit 7; sleep 0.5; echo mine; exit 9"
    out, err = run(*shell(3, script), status=7)
    assert out == "mine\nmine\n"
    assert err == "zcoll run: rank 1 exited with status 7\n"


def test_first_to_die_is_blamed():
    job = start(*shell(2, "echo $ZCOLL_RANK $$ $PPID; exec sleep 60"))
    rows = sorted([*map(int, line.split())] for line in read_lines(job, 2))
    parent = rows[0][2]
    os.kill(parent, signal.SIGSTOP)  # so that it finds both dead at once
    try:
        wait_until(lambda: state_of(parent) == "T")
        for rank, number in ((1, signal.SIGKILL), (0, signal.SIGTERM)):
            os.kill(rows[rank][1], number)
            wait_until(lambda pid=rows[rank][1]: state_of(pid) == "Z")
    finally:
        os.kill(parent, signal.SIGCONT)
    assert "rank 1 was killed by signal 9 (Killed)" in finish(job, 137)[1]


def test_survivors_get_sigterm_then_sigkill():
    script = """case $ZCOLL_RANK in
        0) read line; exit 5;;
        1) trap 'echo term; exit' TERM; echo ready; sleep 60 & wait;;
        2) trap '' TERM; echo ready; sleep 60;;
    esac"""
    job = start(*shell(3, script, "--grace", "0.1"))
    read_lines(job, 2)
    began = time.monotonic()
    out, err = finish(job, 5, stdin="\n")
    assert out == "term\n" and "terminating 2 ranks" in err
    assert 2 < time.monotonic() - began < 20


def test_command_that_cannot_run():
    _, err = run(*ranks(8), "/no/such", status=127)
    assert err == "zcoll run: cannot run '/no/such': No such file or directory\n"
    _, err = run(*ranks(8), "/dev/null", status=126)
    assert err == "zcoll run: cannot run '/dev/null': Permission denied\n"


def test_signals_are_passed_on():
    job = start(*ranks(2), *LISTENER)
    read_lines(job, 2)
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1"):
        job.send_signal(signal.Signals[name])
        assert read_lines(job, 2) == [name, name]
    job.send_signal(signal.SIGUSR2)
    assert finish(job) == ("", "")


def test_fatal_signal_is_the_status():
    job = start(*shell(2, "echo ready; exec sleep 60"))
    read_lines(job, 2)
    job.terminate()
    assert finish(job, 128 + signal.SIGTERM) == ("", "")


def interrupt_once(*listener_args):
    terminal = Terminal(*ranks(2), *LISTENER, *listener_args)
    front = terminal.process
    terminal.expect("ready", 2)
    senders = [
        lambda: terminal.type("\x03"),
        lambda: os.killpg(front.pid, signal.SIGINT),
    ]
    for turn, send in enumerate(senders, 1):
        # Held back, a second copy could not merge with the first.
        front.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(front.pid) == "T")
        send()
        if not listener_args:
            terminal.expect("SIGINT", 2 * turn)
        front.send_signal(signal.SIGCONT)
        terminal.expect("SIGINT", 2 * turn)
        front.send_signal(signal.SIGUSR1)
        terminal.expect("SIGUSR1", 2 * turn)
    front.send_signal(signal.SIGUSR2)
    assert terminal.finish().count("SIGINT") == 2 * len(senders)


def test_ctrl_c_arrives_once():
    interrupt_once()


def test_ctrl_c_reaches_ranks_that_left_the_group():
    interrupt_once("own-group")


def test_stdin_goes_to_rank_0():
    out, _ = run(*shell(3, 'echo "$ZCOLL_RANK:$(cat)"'), stdin="hello\n")
    assert sorted(out.split()) == ["0:hello", "1:", "2:"]


def test_stdin_on_a_terminal():
    script = '[ -t 0 ] && read line; echo "$ZCOLL_RANK:$line."'
    terminal = Terminal(*shell(2, script))
    terminal.type("typed\n")
    seen = terminal.finish()
    assert "0:typed." in seen and "1:." in seen


def test_ctrl_z_and_fg():
    terminal = Terminal("bash", "--norc", "-i")
    terminal.type(f"{ZCOLL} run -n 1 sh -c 'echo pid=$$.; read x; echo got$x'\n")
    while not (match := re.search(r"pid=(\d+)\.", terminal.seen)):
        assert terminal.read()
    terminal.type("\x1a")
    terminal.expect("Stopped")
    wait_until(lambda: state_of(match[1]) == "T")
    terminal.type("HISTFILE=; fg; exit\n")
    wait_until(lambda: state_of(match[1]) != "T")
    terminal.type("it\n")
    assert "gotit" in terminal.finish()


def test_no_orphans_after_success():
    job = start(*shell(2, FAMILY + "read line; true"))
    family = watch(job, 6)
    job.stdin.close()
    assert job.wait() == 0
    assert all_dead(family)


def kill_launcher(kill):
    job = start(*shell(2, FAMILY + "echo $$; echo $PPID; wait"))
    pids = [int(pid) for pid in read_lines(job, 10)]
    family = [os.pidfd_open(pid) for pid in set(pids)]
    kill(job.pid, max(pids, key=pids.count))
    wait_until(lambda: all_dead(family))
    finish(job, job.wait())  # and nothing holds its output open
    return job.returncode


def test_no_orphans_after_sigkill():
    assert kill_launcher(lambda front, _: os.kill(front, signal.SIGKILL)) == -9


def test_no_orphans_after_sigkill_to_the_group():
    assert kill_launcher(lambda front, _: os.killpg(front, signal.SIGKILL)) == -9


def test_no_orphans_after_sigkill_to_the_ranks_parent():
    assert kill_launcher(lambda _, parent: os.kill(parent, signal.SIGKILL)) == 137


def test_binding_only_when_asked():
    script = "echo $ZCOLL_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)"

    def masks(*command, **options):
        lines = run(*command, **options)[0].splitlines()
        return [line.split()[-1] for line in sorted(lines)]

    assert masks(*shell(2, script)) == 2 * masks("sh", "-c", script)
    for count in (1, 2):
        cpus = sorted(os.sched_getaffinity(0))[-count:]
        bound = masks(
            *shell(2 * len(cpus), script, "--bind"),
            preexec_fn=lambda cpus=cpus: os.sched_setaffinity(0, cpus),
        )
        assert bound == 2 * [str(cpu) for cpu in cpus]


if __name__ == "__main__":
    main(globals())
