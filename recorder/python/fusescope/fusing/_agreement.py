"""Runs a model and its stand-in on one example, leaving no trace of either, and compares what they give."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from .. import _native, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch
from .._passes import run_once
from ._example import Example
from ._results import plain_result


def callable_of(model: Any) -> Any:
    return model.module() if isinstance(model, torch.export.ExportedProgram) else model


def outcome(forward: Callable[..., Any], example: Example, fast_path: bool = True, calls: int = 1) -> Any:
    """The results of calls in a row, and the inputs as those left them."""
    given = example.copied()
    roots = () if isinstance(getattr(forward, "__self__", forward), fx.GraphModule) else (forward,)
    with Snapshot(*roots, given.args, given.kwargs), Watch(undo_writes=True, fast_path=fast_path):
        return _results(forward, given, calls)


def bare_outcome(forward: Callable[..., Any], example: Example, calls: int = 1) -> Any:
    """The same of calls that change nothing, and so need not be watched."""
    return _results(forward, example.copied(), calls)


def _results(forward: Callable[..., Any], given: Example, calls: int) -> Any:
    inputs = given.tensors  # Now, since a call may put others into a dict.
    results = [
        _tree.with_tensors(plain_result(forward(*given.args, **given.kwargs)), torch.clone) for _ in range(calls)
    ]
    return results, [each.clone() for each in inputs]


def distance(got: Any, wanted: Any, skips_nans: bool = False) -> float:
    """The largest relative error among their tensors. Infinite if anything else differs."""
    (ours, our_shape), (theirs, their_shape) = pytree.tree_flatten(got), pytree.tree_flatten(wanted)
    if our_shape != their_shape:
        return float("inf")
    errors = [0.0]
    for a, b in zip(ours, theirs, strict=True):
        if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype == b.dtype:
            errors.append(_native.relative_error(a, b, skips_nans))
        elif isinstance(a, Tensor) or isinstance(b, Tensor) or repr(a) != repr(b):
            return float("inf")
    return max(errors)


def is_rounding(error: float, model: Any, example: Example, fast_path: bool) -> bool:
    """Whether the error is within the plan's tolerance, or the model's own distance from float64 on this example."""
    if error < 1e-10 or error == float("inf"):
        return error < 1e-10
    watch, given = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path), example.copied()
    with Snapshot(model, given.args, given.kwargs):
        run_once(watch, model, given.args, given.kwargs)
    return watch.kept_pass().excuses(error)
