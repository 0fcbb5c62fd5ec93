"""Finds out whether a pass leaves Python state for the next one, which a fused model would not keep."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .. import _native, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch
from .._errors import Error

_TOLERANCE = 1e-4


def require_stateless(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], changed: list[str]) -> None:
    """`changed` names what a pass assigned. Most of that is harmless: a cache, or a weight that a hook computes."""
    if isinstance(model, torch.jit.ScriptModule):  # Its recorded pass ran on a copy, which took the assignments.
        with Snapshot(model) as own, Snapshot(args, kwargs), Watch(undo_writes=True, fast_path=True, facts={}):
            model(*args, **kwargs)
        changed = own.changed
    if not changed:
        return
    try:
        kept, lost = (_second_outputs(model, args, kwargs, forgets) for forgets in (False, True))
        if all(_native.relative_error(a, b) <= _TOLERANCE for a, b in zip(lost, kept, strict=True)):
            return
        cause = None
    except Exception as error:
        cause = error
    what = ", ".join(f"'{name}'" for name in sorted(set(changed) - {""})[:4]) or "a list or a set that it holds"
    raise Error(
        f"The fused model would be wrong from its second call: the model changes {what}, and reads that later.",
        "Pass that state in and return it, or keep it in a buffer and write to it in place, as with copy_.",
    ) from cause


def _second_outputs(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], forgets: bool) -> list[Tensor]:
    """After a pass on other inputs. Writes to tensors always reach the second pass, as in a fused model."""
    first, second = (pytree.tree_map_only(Tensor, change, (args, kwargs)) for change in (_shuffled, Tensor.clone))
    with Snapshot(model, args, kwargs), Watch(undo_writes=True, fast_path=True, facts={}):
        with Snapshot(model) if forgets else contextlib.nullcontext(), torch.random.fork_rng(devices=()):
            model(*first[0], **first[1])
        return [tensor.clone() for _, tensor in _tree.outputs_of(model(*second[0], **second[1]))]


def _shuffled(tensor: Tensor) -> Tensor:
    """Integers stay, since they may be offsets that must be in order."""
    return tensor.roll(1) if tensor.is_floating_point() and tensor.layout == torch.strided else tensor.clone()
