"""What a fused module returns: the model's result as plain tuples and dicts."""

import dataclasses
import enum
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .. import _tree
from .._errors import Error


@dataclasses.dataclass(frozen=True)
class Output:
    """Stands for the tensor at this place among the recorded outputs."""

    place: int


def structure_of(result: Any) -> Any:
    """The result as tuples and dicts, with each tensor's place among the outputs."""
    return _structure(result, itertools.count(), set())


def unused_outputs(result: Any) -> list[int]:
    """The places of the tensors that its structure leaves out."""
    used = {each.place for each in pytree.tree_leaves(structure_of(result)) if isinstance(each, Output)}
    return [place for place, _ in enumerate(_tree.outputs_of(result)) if place not in used]


def filled(structure: Any, outputs: Sequence[Any] | Mapping[int, Any]) -> Any:
    return pytree.tree_map_only(Output, lambda each: outputs[each.place], structure)


def plain_result(result: Any) -> Any:
    """The result as a fused model returns it."""
    return filled(structure_of(result), [tensor for _, tensor in _tree.outputs_of(result)])


def _structure(value: Any, places: Iterator[int], visited: set[int]) -> Any:
    """Walks a result as the recorder does. An object becomes a dict of its tensors, and a cache is left out."""
    if isinstance(value, Tensor):
        if value.layout == torch.jagged:
            raise Error(
                "The model returns a jagged tensor, which a fused model cannot.", "Pad it, or fuse a part of the model."
            )
        return Output(next(places))
    if isinstance(value, (np.generic, enum.Enum)):
        return _structure(value.item() if isinstance(value, np.generic) else value.value, places, visited)
    if type(value) in _tree.ATOMS - {torch.Size} or isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return value
    if isinstance(value, (tuple, list)) and not isinstance(value, Mapping):
        items = [_structure(item, places, visited) for item in value]
        return tuple(item for item, given in zip(items, value, strict=True) if not _is_cache(given))
    if id(value) in visited or not _tree.is_open(value) or isinstance(value, nn.Module):
        return None
    is_mapping = isinstance(value, Mapping)
    if not is_mapping:
        visited.add(id(value))
    parts = dict(value) if is_mapping else _tree.attributes_of(value)
    if not is_mapping and not parts and not hasattr(value, "__dict__"):
        raise Error(
            f"The model returns a {type(value).__name__}, which a fused model cannot.",
            "Return tensors and numbers, in tuples or dicts.",
        )
    found = {key: _structure(part, places, visited) for key, part in parts.items()}
    return {key: part for key, part in found.items() if not _is_cache(parts[key])}


def _is_cache(value: object) -> bool:
    caches = sys.modules.get("transformers.cache_utils")
    return caches is not None and isinstance(value, caches.Cache)
