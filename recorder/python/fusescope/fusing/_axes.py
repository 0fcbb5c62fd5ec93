"""The axes of a model's inputs that may have any size, and examples at other sizes."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from .._errors import Error
from ._example import Example
from ._sizes import linear_in


@dataclasses.dataclass
class DynamicAxes:
    #: For each input tensor, a sympy expression by axis.
    by_input: list[dict[int, Any]]

    @classmethod
    def named(cls, example: Example, names: dict[str, list[str]], dynamic: Sequence[str]) -> Self:
        """`names` has those of each input's axes. An input with none takes those of another of its shape."""
        import sympy  # It is slow to import.

        inputs = [(tensor.shape, names.get(name, [])) for name, tensor in example.leaves if isinstance(tensor, Tensor)]
        known = sorted({name for _, axes in inputs for name in axes} - {""})
        if unknown := [name for name in dynamic if name not in known]:
            raise Error(
                f"No axis of an input is called '{unknown[0]}'.",
                f"The names are: {', '.join(known)}."
                if known
                else "Name the axes with --dims or dims=, as in batch,seq.",
                code="usage",
            )
        by_shape = {shape: axes for shape, axes in reversed(inputs) if any(axes)}
        filled = [axes or by_shape.get(shape, []) for shape, axes in inputs]
        return cls([{axis: sympy.Symbol(name) for axis, name in enumerate(axes) if name in dynamic} for axes in filled])

    def __bool__(self) -> bool:
        return any(self.by_input)

    def sizes_in(self, example: Example) -> dict[Any, int]:
        """The value of each symbol."""
        sizes = {}
        for tensor, axes in zip(example.tensors, self.by_input, strict=True):
            for axis, size in axes.items():
                if len(symbols := list(size.free_symbols)) == 1 and (terms := linear_in(size, symbols[0])):
                    sizes[symbols[0]] = (tensor.shape[axis] - terms[1]) // terms[0]
        return sizes

    def named_sizes(self, example: Example) -> dict[str, int]:
        return {str(symbol): size for symbol, size in self.sizes_in(example).items()}

    def resized(self, example: Example, sizes: dict[Any, int]) -> Example:
        """Entries are repeated or cut off, so that ids stay valid."""
        sizes, tensors = self.sizes_in(example) | sizes, []
        for tensor, axes in zip(example.tensors, self.by_input, strict=True):
            for axis, size in axes.items():
                if (wanted := int(size.subs(sizes))) != tensor.shape[axis]:
                    tensor = tensor.index_select(axis, torch.arange(wanted, device=tensor.device) % tensor.shape[axis])
            tensors.append(tensor)
        return example.holding(tensors)

    def without_ones(self, example: Example) -> Example:
        """An axis of size 1 broadcasts, and has any stride, so what holds for it says nothing of another size."""
        sizes = self.sizes_in(example)
        free = (size for size in range(2, len(sizes) + 3) if size not in sizes.values())
        return self.resized(example, {symbol: next(free) for symbol, size in sizes.items() if size < 2})

    def trials(self, example: Example) -> Iterator[dict[Any, int]]:
        """Sizes that were not recorded: near, far, each axis alone, and 1."""
        sizes = self.sizes_in(example)
        far = {symbol: 2 * size if size < 64 else size // 2 for symbol, size in sizes.items()}
        near = {symbol: size + 1 + place for place, (symbol, size) in enumerate(sizes.items())}
        fewer = {symbol: max(size - 1, 2) for symbol, size in sizes.items()}
        alone = [{symbol: size} for symbol in sizes for size in (far[symbol], 1)]
        seen = [sizes]
        for trial in [near, fewer, *alone, *(far | {symbol: 1} for symbol in sizes), dict.fromkeys(sizes, 1)]:
            if sizes | trial not in seen:
                seen.append(sizes | trial)
                yield trial


def sizes_text(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
