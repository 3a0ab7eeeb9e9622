# SPDX-License-Identifier: MIT
"""Three nodes on a bridge, for tests of launchers.

The test runs again as the first process of new namespaces, with no route out of
them, and with /run and /dev/shm of its own. So all that it starts or writes ends
with it.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import harness
import tap

NODES = ["node08", "node09", "node10"]
ON_NODE = str(Path(__file__).resolve().with_name("on-node"))
ADD_RAIL = str(Path(__file__).resolve().parent / "net/add-rail")
RANK = str(harness.BUILD / "selftests/boot/launcher/rank")

SET_UP = """
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
mkdir /run/tmp
echo 127.0.0.1 localhost >/run/hosts
printf '%s: files\n' passwd group hosts >/run/nsswitch.conf
mount --bind /run/hosts /etc/hosts
mount --bind /run/nsswitch.conf /etc/nsswitch.conf
hostname head
echo 10.77.0.100 head >>/run/hosts
ip link set lo up
n=0 nodes=
for node; do
    nodes="$nodes $n=/run/netns/$node" n=$((n + 1))
    echo 10.77.0.$n $node >>/run/hosts
    touch /run/uts-$node
    unshare --uts=/run/uts-$node hostname $node
    ip netns add $node
done
"$0" eth0 0 $nodes
ip address add 10.77.0.100/24 dev eth0
until ip link show eth0 | grep -q 'state UP'; do sleep 0.02; done
"""

# The first process must reap orphans, which a shell does while it waits.
FIRST = ["sh", "-c", '"$@"; exit $?', "sh"]


def on(node: str, *argv: object) -> list[object]:
    return ["nsenter", f"--net=/run/netns/{node}", f"--uts=/run/uts-{node}", *argv]


def check_sums(out: str, size: int, times: int = 1, tcp: bool = True) -> None:
    """Every rank has printed that many right sums, by that path."""
    sums = [line.split()[1:] for line in out.splitlines() if line.startswith("sum ")]
    places = sorted((int(rank), int(of)) for rank, of, _ in sums)
    assert places == sorted([(rank, size) for rank in range(size)] * times), out
    assert all((int(moved) > 50000) if tcp else moved == "0" for *_, moved in sums), out


def is_real_root() -> bool:
    return Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]


def enter() -> None:
    """Returns only in the second run, which is inside."""
    if "TEST_IN_CLUSTER" in os.environ:
        subprocess.run(["sh", "-ec", SET_UP, ADD_RAIL, *NODES], check=True)
        return
    unshare = ["unshare", "--mount", "--net", "--uts", "--ipc", "--pid"]
    unshare += ["--kill-child", "--mount-proc"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    if subprocess.run([*unshare, "true"], check=False).returncode:
        tap.skip_all("cluster", "namespaces are not allowed")
    os.environ["TEST_IN_CLUSTER"] = "1"
    os.environ["TMPDIR"] = "/run/tmp"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # The MPI libraries leak.
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0"
    os.execvp(unshare[0], [*unshare, *FIRST, sys.executable, "-B", *sys.argv])


def main(names: dict[str, Any]) -> None:
    enter()
    harness.main(names)
