"""What a fused module returns: the model's result as plain tuples and dicts."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .. import _tree


class Output:
    """Stands for the tensor at this place among the recorded outputs."""

    def __init__(self, place: int) -> None:
        self.place = place


def structure_of(result: Any) -> Any:
    """The result as tuples and dicts, with each tensor's place among the outputs."""
    return _structure(result, itertools.count(), set())


def unused_outputs(result: Any) -> list[int]:
    """The places of the tensors that its structure leaves out."""
    used = {each.place for each in pytree.tree_leaves(structure_of(result)) if isinstance(each, Output)}
    return [place for place, _ in enumerate(_tree.outputs_of(result)) if place not in used]


def _structure(value: Any, places: Iterator[int], visited: set[int]) -> Any:
    """Walks a result as the recorder does. An object becomes a dict of its tensors, and a cache is left out."""
    if isinstance(value, Tensor):
        return Output(next(places))
    if value is None or type(value) in (bool, int, float, str):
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
    found = {key: _structure(part, places, visited) for key, part in parts.items()}
    return {key: part for key, part in found.items() if not _is_cache(parts[key])}


def _is_cache(value: object) -> bool:
    caches = sys.modules.get("transformers.cache_utils")
    return caches is not None and isinstance(value, caches.Cache)
