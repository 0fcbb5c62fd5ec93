"""The arguments that a model is fused on, and others like them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import Tensor

from .. import _native, _tree


@dataclasses.dataclass(frozen=True)
class Example:
    names: list[str]  #: Of the arguments that the model takes by position.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def arguments(self) -> list[tuple[str, Any]]:
        return _tree.named_arguments(self.names, self.args, self.kwargs)

    @property
    def leaves(self) -> list[tuple[str, Any]]:
        return [leaf for name, value in self.arguments for leaf in _tree.leaves(value, name, set())]

    @property
    def tensors(self) -> list[Tensor]:
        """In the order in which the recorder lists them."""
        return [leaf for _, leaf in self.leaves if isinstance(leaf, Tensor)]

    def changed(self, change: Callable[[Tensor], Tensor]) -> Self:
        args, kwargs = _tree.with_tensors((self.args, self.kwargs), change)
        return dataclasses.replace(self, args=args, kwargs=kwargs)

    def holding(self, tensors: Iterable[Tensor]) -> Self:
        remaining = iter(tensors)
        return self.changed(lambda _: next(remaining))

    def copied(self) -> Self:
        """Each tensor has memory of its own, even one that is given twice or that the model holds too."""
        return self.changed(_copy)

    def restrided(self) -> list[Self]:
        """The same values, in other orders in memory."""
        has_images = any(_tree.is_ordinary(each) and each.dim() == 4 for each in self.tensors)
        return [self.copied().changed(each) for each in (_restrided, _channels_last)[: 1 + has_images]]

    def varied(self, seed: int, integers: bool = True) -> Self:
        """With other values and masks. Other integers may not be valid, as when they are offsets."""
        seeds = itertools.count(1000 * seed)
        return self.copied().changed(
            lambda each: _native.other_input(each, next(seeds)) if integers or each.is_floating_point() else each
        )

    def blurred(self) -> Self:
        """With fractions in each real tensor that holds only 0 and 1, which `varied` takes for a mask."""
        generator = torch.Generator().manual_seed(0)

        def blur(tensor: Tensor) -> Tensor:
            if not (_is_real(tensor) and ((tensor == 0) | (tensor == 1)).all()):
                return tensor
            return _copy(tensor, lambda memory: torch.rand(memory.shape, generator=generator, device="cpu").to(memory))

        with torch.no_grad():
            return self.changed(blur)

    def extremes(self, masks: bool) -> list[Self]:
        """With no number below zero, and with none above. With `masks`, all truths are true, and then false.

        A mask of two numbers stays as it is, since other numbers would be no valid input.
        """

        def extreme(sign: int, tensor: Tensor) -> Tensor:
            if _is_real(tensor):
                is_mask = bool(((tensor == tensor.min()) | (tensor == tensor.max())).all())
                return tensor if is_mask else tensor.abs() * sign
            return (
                torch.full_like(tensor, sign > 0)
                if masks and _tree.is_ordinary(tensor) and tensor.dtype == torch.bool
                else tensor
            )

        with torch.no_grad():
            return [self.copied().changed(functools.partial(extreme, sign)) for sign in (1, -1)]


def _is_real(tensor: Tensor) -> bool:
    return _tree.is_ordinary(tensor) and tensor.is_floating_point() and tensor.itemsize > 1 and tensor.numel() > 0


def _channels_last(tensor: Tensor) -> Tensor:
    return (
        tensor.contiguous(memory_format=torch.channels_last)
        if _tree.is_ordinary(tensor) and tensor.dim() == 4
        else tensor
    )


def _restrided(tensor: Tensor) -> Tensor:
    if not _tree.is_ordinary(tensor) or not tensor.dim():
        return tensor
    if not tensor.is_contiguous():
        return tensor.contiguous()
    backwards = list(reversed(range(tensor.dim())))
    turned = tensor.permute(backwards).contiguous().permute(backwards)
    return torch.stack([tensor, tensor], -1)[..., 0] if turned.is_contiguous() else turned


def _copy(tensor: Tensor, refill: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
    """It keeps the strides, since they decide whether `contiguous` and `reshape` copy."""
    plain = tensor.detach()
    if not _tree.is_ordinary(plain):
        return plain.clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(plain.shape, plain.stride(), strict=True))
    memory = refill(plain.as_strided((span if plain.numel() else 0,), (1,)))
    return memory.as_strided(plain.shape, plain.stride()).detach().requires_grad_(tensor.requires_grad)
