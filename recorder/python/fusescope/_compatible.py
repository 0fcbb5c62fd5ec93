"""Refuses another torch than the one the native module was built for: it would import, then crash."""

import re

import torch

from ._build import TORCH_VERSION

if re.findall(r"\d+", torch.__version__)[:3] != TORCH_VERSION.split("."):
    raise ImportError(
        f"fusescope was built for torch {TORCH_VERSION}, and this Python has torch {torch.__version__}. "
        f"Use a Python with torch {TORCH_VERSION}, such as the one that './run exec python' starts."
    )
