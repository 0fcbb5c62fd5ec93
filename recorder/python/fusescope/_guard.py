"""The guard inside the fused modules that version 0.1 pickled. Newer ones have fusing._guard."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, fx, nn

from . import _torchscript, _tree
from ._errors import Error


class Guard(nn.Module):
    """Shapes, and whatever is not a tensor, are constants in the fused module."""

    _is_impure = True  # So that fx does not drop it as dead code.

    _expected: list[tuple[str, list[tuple[str, str]]]]

    def forward(self, values: tuple[Any, ...]) -> None:
        if _torchscript.is_tracing() or isinstance(values[0], fx.Proxy):
            return
        for (name, facts), value in zip(self._expected, values, strict=True):
            for (path, expected), (_, given) in zip(facts, _facts(value, name), strict=True):
                if given != expected:
                    raise Error(
                        f"The model was fused with '{path}' as {expected}, and is given {given}.",
                        "Fuse it again for these arguments.",
                    )


def _facts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """A container comes before its parts, so two lists of facts stay in step until they differ."""
    if isinstance(value, Tensor):
        yield path, f"a tensor of shape {list(value.shape)}"
    elif isinstance(value, Mapping):
        keys = sorted(value.keys(), key=repr)
        yield path, f"a dict of {keys}"
        for key in keys:
            yield from _facts(value[key], f"{path}[{key!r}]")
    elif isinstance(value, (tuple, list)):
        yield path, f"a sequence of {len(value)}"
        for index, part in enumerate(value):
            yield from _facts(part, f"{path}[{index}]")
    else:
        yield path, repr(value) if type(value) in _tree.ATOMS else f"a {type(value).__name__}"
