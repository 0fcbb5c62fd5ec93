"""The forms in which the public functions take their arguments."""

from collections.abc import Mapping, Sequence
from typing import Any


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
