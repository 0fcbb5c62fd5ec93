"""Turns off TF32, and bfloat16 inside float32 products, whose errors would be blamed on a fusion."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import torch


class FullPrecision:
    def __enter__(self) -> Self:
        self._undo = contextlib.ExitStack()
        backends: Any = torch.backends
        if not hasattr(backends, "fp32_precision"):  # Before torch 2.9.
            self._undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
            self._set([backends.cudnn, backends.mkldnn], "allow_tf32", False)
            return self
        cudnn, mkldnn = backends.cudnn, backends.mkldnn
        owners = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
        self._set([owner for owner in owners if owner.fp32_precision in ("tf32", "bf16")], "fp32_precision", "ieee")
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def suspended(self, action: Callable[[], None]) -> None:
        """Runs `action` as the user has things."""
        self.__exit__()
        try:
            action()
        finally:
            self.__enter__()

    def _set(self, owners: list[Any], name: str, value: object) -> None:
        for owner in owners:
            self._undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
