"""Calls a model and its stand-in in turn, from the same state and seeds, and compares them."""

import random

import numpy as np
import torch
from support import Body
from torch import nn

import fusescope

R = torch.randn


def seed(number):
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


def net(body, **parts):
    """It has a Linear(8, 8), `fc`. Tensors among `parts` are buffers."""
    model = Body(body, fc=nn.Linear(8, 8))
    for name, part in parts.items():
        model.register_buffer(name, part) if torch.is_tensor(part) else setattr(model, name, part)
    return model.eval()


def results_of(model, calls):
    """None for a call that a fused model refuses."""
    results = []
    for number, args in enumerate(calls):
        seed(number)
        try:
            result = model(*(each.clone() if torch.is_tensor(each) else each for each in args))
            results.append(torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, result))
        except fusescope.Error:
            return [*results, None]  # The states are apart from here on.
    return results


def built(build):
    seed(0)
    return build()


def compare(stand_in, build, calls):
    """Returns how many calls were answered. Each of those must be answered as a new model would."""
    got = [each for each in results_of(stand_in, calls) if each is not None]
    for ours, theirs in zip(got, results_of(built(build), calls), strict=False):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=True)
    return len(got)


def answered_when_fused(build, calls, **options):
    """The first call is the example. None if fusing is refused, which must offer the back end."""
    try:
        fused, _ = fusescope.fuse(built(build), calls[0], **options)
    except fusescope.Error as refusal:
        assert 'backend="fusescope"' in refusal.next_step, refusal
        return None
    return compare(fused, build, calls)


def compiled(model, **options):
    return torch.compile(model, backend="fusescope", **options)


def applied():
    """The rules that the back end has applied, for each graph."""
    return [[each["rule"] for each in report.applied] for report in fusescope.reports()]
