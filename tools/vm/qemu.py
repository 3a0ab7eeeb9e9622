# SPDX-License-Identifier: MIT
"""The machine that a kernel runs on, and the QEMU process that provides it."""

import os
import socket
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import IO

from failure import program
from kernel import Kernel

OUT, ERR, VERDICT, CONTROL = PORTS = (1, 2, 3, 4)  # ./init describes them

# Only warnings and worse reach the console. The stall detectors get more time
# than usual, since a busy host stops the guest's CPUs but not its clock. With
# the TSC as clock, reading the time is no system call, as on real machines.
CMDLINE = (
    "loglevel=5 printk.devkmsg=on panic=-1 oops=panic mitigations=off "
    "no_timer_check tsc=reliable cryptomgr.notests watchdog_thresh=60 "
    "rcupdate.rcu_cpu_stall_timeout=120"
)
# No test needs these, and the debug kernel is slow to set them up.
DEBUG_CMDLINE = (
    " initcall_blacklist=param_sysfs_builtin_init,slab_late_init,trace_eval_init,"
    "i8042_init,sit_init pty.legacy_count=0 8250.nr_uarts=1 dma_debug_entries=4096"
)
# Emulated, the debug kernel spends half its time in timer ticks, and nearly all
# of it on a busy host. So its clock is slowed: it is told that the TSC runs at
# 10 GHz, on a machine that has no other timer to check that against.
SLOW_CLOCK_MACHINE = "microvm,pcie=on,rtc=on,pit=off,pic=off,ioapic2=off"
SLOW_CLOCK_CMDLINE = " tsc_early_khz=10000000"


def has_kvm() -> bool:
    # Some virtual machines have a /dev/kvm that opens, and then hangs.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return bool(flags & {"vmx", "svm"}) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def accelerator(kernel: Kernel) -> list[str]:
    if has_kvm():
        return ["-accel", "kvm", "-cpu", "host"]
    # With a thread for each CPU, QEMU 7.2 can keep a stale translation of code
    # that another CPU patches, and the guest dies of "Oops: int3". Debian's
    # kernels patch their scheduler as they run; the debug kernel does not.
    threads = "multi" if kernel.name == "debug" else "single"
    # With ERMS or FSRM the guest copies by "rep movsb", emulated byte by byte.
    cpu = "max,la57=off,erms=off,fsrm=off"
    return ["-accel", f"tcg,thread={threads}", "-cpu", cpu]


def pc(kernel: Kernel, cpus: int) -> list[str]:
    model, cmdline = "q35", f"console=ttyS0 {CMDLINE}"
    if kernel.name == "debug":
        cmdline += DEBUG_CMDLINE
        if not has_kvm():
            model, cmdline = SLOW_CLOCK_MACHINE, cmdline + SLOW_CLOCK_CMDLINE
    return [
        *(program("qemu-system-x86_64"), "-M", model, *accelerator(kernel)),
        *("-smp", str(cpus), "-append", cmdline),
        *("-device", "virtio-9p-pci,fsdev=host,mount_tag=host"),
        # Without ioeventfd, a write to a port is with the host when it returns.
        *("-device", "virtio-serial-pci,max_ports=5,ioeventfd=off"),
    ]


def two_sockets() -> list[str]:
    argv = ["-smp", "sockets=2,cores=1"]
    for nr in range(2):
        argv += ["-object", f"memory-backend-ram,id=ram{nr},size=512M"]
        argv += ["-numa", f"node,nodeid={nr},cpus={nr},memdev=ram{nr}"]
    return argv


def versal() -> list[str]:
    """A board with two CPUs, and eight channels for the zynqmp_dma driver."""
    return [
        *(program("qemu-system-aarch64"), "-M", "xlnx-versal-virt"),
        *("-append", f"console=ttyAMA0 {CMDLINE}"),
        # QEMU warns unless the board's two cards, which have no driver, are plugged.
        *("-nic", "user,restrict=on") * 2,
        *("-device", "virtio-9p-device,fsdev=host,mount_tag=host"),
        *("-device", "virtio-serial-device,max_ports=5"),
    ]


def unnamed_file(data: bytes = b"") -> IO[bytes]:
    # Not a memfd: a Python built for an old C library, as conda's is, has none.
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    file.write(data)
    file.flush()
    return file


class Qemu:
    """One QEMU process. It has no named file and dies with this process."""

    def __init__(
        self, kernel: Kernel, image: bytes, macs: list[bytes], args: Namespace
    ) -> None:
        self.console = unnamed_file()
        self.ports: dict[int, socket.socket] = {}
        self.cables: list[socket.socket] = []
        initrd = unnamed_file(image)
        argv = [
            *(program("setpriv"), "--pdeathsig", "KILL"),
            *(versal() if kernel.name == "arm64" else pc(kernel, args.cpus)),
            *(two_sockets() if args.numa else ()),
            *("-m", args.memory, "-kernel", str(kernel.folder / "vmlinuz")),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
            *("-initrd", f"/dev/fd/{initrd.fileno()}"),
            *("-serial", f"file:/dev/fd/{self.console.fileno()}"),
            "-fsdev",
            "local,id=host,path=/,security_model=none,readonly=on,multidevs=remap",
        ]
        far_ends = []
        for nr in PORTS:
            self.ports[nr], far = socket.socketpair()
            far_ends.append(far)
            argv += ["-chardev", f"socket,id=port{nr},fd={far.fileno()}"]
            argv += ["-device", f"virtserialport,chardev=port{nr},nr={nr}"]
        for rail, mac in enumerate(macs):
            near, far = socket.socketpair()
            self.cables.append(near)
            far_ends.append(far)
            card = f"virtio-net-pci,netdev=rail{rail},mac={mac.hex(':')},romfile="
            argv += ["-netdev", f"socket,id=rail{rail},fd={far.fileno()}"]
            argv += ["-device", card]
        self.process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            pass_fds=[initrd.fileno(), self.console.fileno()]
            + [far.fileno() for far in far_ends],
            start_new_session=True,
        )
        initrd.close()
        for far in far_ends:
            far.close()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        self.console.seek(0)
        return self.console.read().decode(errors="replace").replace("\r", "")
