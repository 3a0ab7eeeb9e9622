# SPDX-License-Identifier: MIT
"""A guest kernel in the cache, and the modules that it loads."""

import lzma
import os
import re
import subprocess
from pathlib import Path

from failure import Failure, program

HERE = Path(__file__).resolve().parent
# Each has a recipe in ./prepare.
KERNELS = ("5.10", "6.1", "6.12", "newest", "debug", "bare", "arm64")


class Kernel:
    """./prepare describes the folder."""

    def __init__(self, name: str) -> None:
        found = subprocess.run(
            [HERE / "prepare", "--check", name], stdout=subprocess.PIPE, check=False
        )
        if found.returncode:
            raise Failure(
                f"kernel {name} is not set up: run 'make setup-kernel-{name}'"
            )
        self.name = name
        self.folder = Path(os.fsdecode(found.stdout).strip())

    def busybox(self) -> bytes:
        own = self.folder / "busybox"
        return (own if own.exists() else Path(program("busybox"))).read_bytes()

    def build(self, modules: list[str], *options: str) -> dict[str, bytes]:
        """The first of the modules, and the others where this kernel can have them."""
        top = Path(os.environ.get("BUILD_DIR") or HERE.parent.parent / "build")
        out = top / "kmod" / self.folder.name
        argv = [str(HERE / "build-module"), *options, f"{self.folder}/build", str(out)]
        argv += ["OFED_DIR=none", "NEED_RDMA=1"]
        if self.name == "arm64":
            argv += ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]
        if subprocess.call(argv):
            raise Failure(f"{modules[0]} does not build for kernel {self.name}")
        return {m: (out / m).read_bytes() for m in modules if (out / m).exists()}

    def stock_modules(self, names: list[str]) -> dict[str, bytes]:
        """Those that are not built in, each after the ones that it depends on."""
        paths: list[Path] = []
        for table in self.folder.glob("root/lib/modules/*/modules.dep"):
            text = table.read_text()
            for name in names:
                if line := re.search(rf"(?m)^[^\s:]*/{name}\.ko.*", text):
                    files = line[0].replace(":", "").split()
                    paths += [table.parent / file for file in reversed(files)]
        modules = {}
        for path in dict.fromkeys(paths):
            data = path.read_bytes()
            packed = path.suffix == ".xz"
            name = path.name.removesuffix(".xz")
            modules[name] = lzma.decompress(data) if packed else data
        return modules
