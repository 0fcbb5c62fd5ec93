"""`compare`: where two models part, on the same inputs."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from . import _torchscript, _tree
from ._arguments import call_of
from ._passes import Model, Pass, facts_of


def compare(
    before: Model,
    after: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    source: bool = True,
    fast_path: bool = True,
) -> dict[str, Any]:
    """Runs both on these inputs from the same random state, and returns what `fusescope diff --values --json` prints.

    Its `first_divergence` is None, or the first place where the error jumps past what rounding explains. If the
    weights of `after` are all of another floating dtype or device than those of `before`, it gets the inputs converted.
    With `path`, it also draws the two, coloured by error. With `source=False`, a page in .html quotes none of your
    code. Both models are left as they were.
    """
    given = call_of(args, kwargs)
    recordings = []
    with torch.no_grad():
        for model in (before, after):
            own_args, own_kwargs = _tree.with_tensors(given, functools.partial(_fitted, model, (before, after)))
            one = Pass(model, own_args, own_kwargs, fast_path)
            one.run_untouched(watch := one.watch(undo_writes=True, sketches=True, facts=facts_of(model, ())))
            assert watch.recording is not None
            recordings.append(watch.recording)
    return recordings[0].diff(recordings[1], path, source=source)


def _fitted(model: Model, both: tuple[Model, Model], tensor: Tensor) -> Tensor:
    """Only an input that suits the other model's weights is converted: a mask or an index stays as it is."""
    kinds, others = _kinds_of(model), {kind for each in both for kind in _kinds_of(each)}
    if len(kinds) != 1 or len(others) == 1:
        return tensor
    [(dtype, device)] = kinds
    return tensor.to(device, dtype if any(tensor.dtype == other for other, _ in others) else tensor.dtype)


def _kinds_of(model: Model) -> set[tuple[torch.dtype, torch.device | None]]:
    """Weights that rest on `meta` are offloaded, and do not say where the model computes."""
    weights = owner.parameters() if isinstance(owner := _torchscript.owner_of(model), nn.Module) else ()
    return {(each.dtype, None if each.is_meta else each.device) for each in weights if each.is_floating_point()}
