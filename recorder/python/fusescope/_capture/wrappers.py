"""Looks inside tensor subclasses that only wrap their data, such as DTensor and quantized weights."""

import sys

import torch
from torch import Tensor

from .. import _tree


def is_distributed(tensor: Tensor) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def contents_of(tensor: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The tensor whose shape this process computes with, and the plain tensors that hold its data.

    The largest comes first, since the first part tells wrappers apart, and many may share one scale or codebook.
    """
    parts = _parts_of(tensor)
    if len(parts) > 1 and not tensor.is_nested:
        parts.sort(key=Tensor.numel, reverse=True)
    return _held_by(tensor)[0] if is_distributed(tensor) else tensor, parts


def _parts_of(tensor: Tensor) -> list[Tensor]:
    return [part for inner in _held_by(tensor) for part in _parts_of(inner)] or [tensor]


def _held_by(tensor: Tensor) -> list[Tensor]:
    """The tensors that a wrapper declares or, if it declares none, the first that it holds in its own shape."""
    if type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
        return []
    if flatten := getattr(tensor, "__tensor_flatten__", None):
        declared = [getattr(tensor, name) for name in flatten()[0]]
        return [part for part in declared if isinstance(part, Tensor) and part is not tensor]
    with torch._C.DisableTorchFunctionSubclass():
        held = _tree.attributes_of(tensor).values()
        return [
            part for part in held if isinstance(part, Tensor) and part is not tensor and part.shape == tensor.shape
        ][:1]
