# SPDX-License-Identifier: MIT
"""Refuse a PyTorch other than the extension's: its C++ interface is not stable."""

from pathlib import Path

import torch

BUILT_FOR = Path(__file__).with_name("_built_for.txt").read_text()

# What follows "+" names an accelerator.
if BUILT_FOR.partition("+")[0] != torch.__version__.partition("+")[0]:
    raise ImportError(
        f"zcoll was built for PyTorch {BUILT_FOR}, but this is PyTorch "
        f"{torch.__version__}: build it again, with pip install --force-reinstall "
        "--no-cache-dir --no-deps"
    )
