"""Notices Python that reads a size of a sparse or a nested tensor which no graph would show."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._checks import seems_empty

_COUNTS = {"numel", "nelement"}
_SIZES = {*_COUNTS, "shape", "size", "__len__", "nbytes"}
_FACTS = {"_nnz", "is_coalesced"}


class HiddenSizes(TorchFunctionMode):
    """torch.export takes every sparse tensor to be empty, and a nested tensor's `numel` runs no op."""

    def __init__(self) -> None:
        super().__init__()
        #: Finishes the sentence "The model reads …". Empty if it read nothing.
        self.read = ""
        self._has_exposed = False

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and isinstance(args[0], Tensor):
            is_property = func.__name__ == "__get__"
            self._note(getattr(func, "__self__", func).__name__ if is_property else func.__name__, args[0], result)
        return result

    def _note(self, name: str, tensor: Tensor, result: object) -> None:
        if tensor.is_nested:
            if name in _COUNTS:
                self.read = "how many entries a nested tensor has"
        elif not torch.compiler.is_exporting():
            return
        elif tensor.layout != torch.strided:
            self._has_exposed |= isinstance(result, Tensor) and seems_empty(result)
            if name in _FACTS:
                self.read = f"a sparse tensor's {name}()"
        elif self._has_exposed and name in _SIZES and seems_empty(tensor) and _follows_count(result):
            self.read = "how many entries a sparse tensor stores"


def _follows_count(result: object) -> bool:
    """`indices.size(0)` is 2 however many entries there are."""
    return not isinstance(result, int) or result == 0
