"""The forms in which the public functions take their arguments."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch


def call_of(args: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Anything but a plain tuple is one argument."""
    return (args if type(args) is tuple else (args,)), dict(kwargs or {})


def listed(names: str | Sequence[str]) -> list[str]:
    """Names in a list, or with commas between them as on the command line."""
    parts = (part.strip() for each in ([names] if isinstance(names, str) else names) for part in str(each).split(","))
    return list(filter(None, parts))


def dims_text(dims: str | Sequence[str]) -> str:
    """As a recording stores them: each --dims on a line."""
    return dims if isinstance(dims, str) else "\n".join(dims)


def with_rank(path: str | os.PathLike[str]) -> str:
    """The path with this process's torch.distributed rank in the place of `{rank}`."""
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = str(torch.distributed.get_rank()) if distributed else os.environ.get("RANK", "0")
    return os.fspath(path).replace("{rank}", rank)
