# SPDX-License-Identifier: MIT
"""A guest's initramfs: ./init, the modules, and the command as a script."""

import os
import shlex
import stat
from argparse import Namespace

from kernel import HERE, Kernel

# What mounting the host needs.
MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
NETWORK_MODULES = ["virtio_net", "crc32_generic", "ib_uverbs", "rdma_ucm", "rdma_rxe"]
ROOT = "10.77.0.1:7700"
# QEMU emulates "rep movsb" and "rep stosb" a byte at a time.
GLIBC_TUNABLES = (
    "glibc.cpu.x86_rep_movsb_threshold=0x7fffffff:"
    "glibc.cpu.x86_rep_stosb_threshold=0x7fffffff"
)


def environment(args: Namespace, node: int) -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("ZCOLL_", "TEST_")) or name in ("BUILD_DIR", "HOME")
    }
    env["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    if args.kernel == "arm64":
        env["PATH"] = "/run/bin:" + env["PATH"]
    env["GLIBC_TUNABLES"] = GLIBC_TUNABLES
    env["MODULE_PATH"] = "/run/zcoll.ko"
    env["VM_CONTROL"] = "/dev/vm-control"
    if args.dma:
        env["PROVIDER_PATH"] = "/run/zcoll_test_dma.ko"
    if args.dma and args.nodes:
        env["RDMA_SHIM_PATH"] = "/run/zcoll_test_rdma.ko"
    if args.nodes:
        env.update(ZCOLL_RANK=str(node), ZCOLL_SIZE=str(args.nodes), ZCOLL_ROOT=ROOT)
    return env


def job_script(args: Namespace, node: int) -> bytes:
    words = ["/usr/bin/env", "-i"]
    words += [f"{name}={value}" for name, value in environment(args, node).items()]
    words += ["/bin/sh", "-c", 'cd "$1" && shift && exec "$@"', "vm"]
    words += [os.getcwd(), *args.command]
    # Without the move this would be a chroot, which forbids user namespaces.
    return os.fsencode(
        f"cd /host && mount -o move . / && exec chroot . {shlex.join(words)}\n"
    )


def cpio_entry(name: str, mode: int, data: bytes = b"") -> bytes:
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    head = ("070701" + "".join(f"{n:08x}" for n in fields) + name + "\0").encode()
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def common_files(kernel: Kernel, args: Namespace) -> dict[str, bytes]:
    files = {
        "init": (HERE / "init").read_bytes(),
        "bin/busybox": kernel.busybox(),
        "sbin/modprobe": (HERE / "modprobe").read_bytes(),
        **kernel.build(["zcoll.ko", "zcoll_rdma.ko"]),
    }
    if args.dma:
        shim = ["zcoll_test_rdma.ko"] if args.nodes else []
        files |= kernel.build(["zcoll_test_dma.ko", *shim], "--provider")
    stock = kernel.stock_modules(MODULES + (NETWORK_MODULES if args.nodes else []))
    for n, (name, data) in enumerate(stock.items()):
        files[f"modules/{n:02}-{name}"] = data
    for n, (name, data) in enumerate(kernel.stock_modules(["rdma_cm"]).items()):
        if name not in stock:
            files[f"on-demand/{n:02}-{name}"] = data
    return files


def initramfs(common: dict[str, bytes], args: Namespace, node: int) -> bytes:
    files = {
        **common,
        "job": job_script(args, node),
        "place": f"node={node} nodes={args.nodes} rails={args.rails}\n".encode(),
    }
    folders = ("bin", "sbin", "modules", "on-demand")
    entries = [cpio_entry(name, stat.S_IFDIR | 0o755) for name in folders]
    for name, data in files.items():
        entries.append(cpio_entry(name, stat.S_IFREG | 0o755, data))
    return b"".join(entries) + cpio_entry("TRAILER!!!", 0)
