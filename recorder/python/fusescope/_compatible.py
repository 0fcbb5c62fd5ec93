"""Refuses another torch than the one the native module was built for: it would import, then crash."""

import re
import sys

import torch

from ._build import TORCH_VERSION

if re.findall(r"\d+", torch.__version__)[:3] != re.findall(r"\d+", TORCH_VERSION)[:3]:
    raise ImportError(
        f"fusescope was built for torch {TORCH_VERSION}, and this Python has torch {torch.__version__}.\n"
        f"Build it again: {sys.executable} -m pip install --no-build-isolation --no-deps --force-reinstall CLONE"
    )
