"""Turns off TF32, and bfloat16 inside float32 products, whose errors would be blamed on a fusion."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import torch


class FullPrecision:
    def __enter__(self) -> Self:
        self._undo = contextlib.ExitStack()
        backends: Any = torch.backends
        cudnn, mkldnn = backends.cudnn, backends.mkldnn
        has_owners = hasattr(backends, "fp32_precision")  # From torch 2.9.
        owners = (
            [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn] if has_owners else []
        )
        for owner in owners:
            self._undo.callback(_set_precision, owner, owner.fp32_precision)
        # torch has two sets of switches. Reading the older raises if they disagree, and torch.export reads them.
        with contextlib.suppress(RuntimeError):
            self._undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with contextlib.suppress(RuntimeError):
            self._undo.callback(torch._C._set_cudnn_allow_tf32, cudnn.allow_tf32)
            torch._C._set_cudnn_allow_tf32(False)  # The attribute cannot be set once torch's test helpers are imported.
        for owner in (owner for owner in owners if owner.fp32_precision in ("tf32", "bf16")):
            owner.fp32_precision = "ieee"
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


def _set_precision(owner: Any, precision: str) -> None:
    if owner.fp32_precision != precision:  # Setting it would stop it from following its parent's.
        owner.fp32_precision = precision
