# SPDX-License-Identifier: MIT
"""Whether the backend can be loaded here, found out without importing PyTorch.

It runs only under the PyTorch that it was compiled for, whose C++ interface is not
stable.
"""

import importlib.util
import re
import sys
from pathlib import Path

_RECORD = Path(__file__).with_name("_built_for.txt")
BUILT_FOR = _RECORD.read_text() if _RECORD.exists() else None
REBUILD = "build it again, with pip install --force-reinstall --no-cache-dir --no-deps"


def installed() -> str | None:
    """The version that `import torch` would give, if any."""
    if version := getattr(sys.modules.get("torch"), "__version__", None):
        return str(version)
    try:
        spec = importlib.util.find_spec("torch")
        if not spec or not spec.origin:
            return None
        text = Path(spec.origin).with_name("version.py").read_text()
    except (OSError, ValueError):
        return None
    found = re.search(r"""^__version__\b.*?['"](.+?)['"]""", text, re.MULTILINE)
    return found[1] if found else None


def refuse_another(version: str) -> None:
    # What follows "+" names an accelerator.
    if BUILT_FOR and BUILT_FOR.partition("+")[0] != version.partition("+")[0]:
        raise ImportError(
            f"zcoll was built for PyTorch {BUILT_FOR}, but this is PyTorch "
            f"{version}: {REBUILD}"
        )


def require() -> None:
    """Imports PyTorch for the backend, or says what to do."""
    if not BUILT_FOR:
        raise ImportError(
            "zcoll was built without its PyTorch backend. With PyTorch 2.13 or later "
            f"installed, {REBUILD} (other installers need --no-build-isolation)"
        )
    try:
        import torch
    except ModuleNotFoundError as error:
        raise ImportError(f"zcoll: this needs PyTorch {BUILT_FOR}") from error
    refuse_another(torch.__version__)
