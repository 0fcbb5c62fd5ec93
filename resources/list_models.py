"""Prints the names of the models that the installed libraries can make, and of those in the Hugging Face cache."""

import contextlib
import importlib
from collections.abc import Callable, Iterable
from typing import Any

LISTS: list[tuple[str, str, Callable[[Any], Iterable[str]]]] = [
    ("torchvision", "torchvision.models", lambda models: models.list_models()),
    ("timm", "timm", lambda timm: timm.list_models()),
    (
        "hf",
        "huggingface_hub",
        lambda hub: sorted(r.repo_id for r in hub.scan_cache_dir().repos if r.repo_type == "model"),
    ),
]

for prefix, module, names_in in LISTS:
    with contextlib.suppress(Exception):  # A library that is missing or broken offers no names.
        for name in sorted(names_in(importlib.import_module(module)), key=len):
            print(f"{prefix}:{name}")
