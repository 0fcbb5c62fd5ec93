"""Seeded programs of views and in-place writes, checked by running them on other values."""

import random

import pytest
import torch
from support import Graph

INPUTS = 4
VIEWS = [
    lambda x, n: x[n % len(x)],
    lambda x, n: x[..., n % x.shape[-1]],
    lambda x, n: x[n % len(x) :],
    lambda x, n: x[..., n % min(2, x.shape[-1]) :: 2],
    lambda x, n: x.transpose(0, -1),
    lambda x, n: x.reshape(-1),
    lambda x, n: x.data,
    lambda x, n: x.detach(),
    lambda x, n: x.contiguous(),
    lambda x, n: x.chunk(2)[-1],
    lambda x, n: x * 1.5,
]
WRITES = [
    lambda x, y: x.add_(y.sum()),
    lambda x, y: x.copy_(y.mean()),
    lambda x, y: x.__setitem__(0, y.mean()),
    lambda x, y: torch.mul(x.clone(), y.mean(), out=x),
    lambda x, y: torch._foreach_add_([x], [y.sum().expand_as(x)]),
]


def run_program(seed, *inputs):
    """Returns the outputs, and for each the inputs that it shares an op or a storage with."""
    choose = random.Random(seed)
    values = [(x.clone(), {i}) for i, x in enumerate(inputs)]
    for _ in range(choose.randint(4, 24)):
        x, family = choose.choice(values)
        if choose.random() < 0.75:
            view = choose.choice(VIEWS)(x, choose.randrange(12))
            values.append((view if view.dim() else view[None], family))
        else:
            y, other = choose.choice(values)
            choose.choice(WRITES)(x, y)
            merged = family | other
            values = [(value, merged if each & merged else each) for value, each in values]
    return zip(*((x if choose.random() < 0.5 else x.sin(), family) for x, family in values), strict=True)


@pytest.mark.parametrize("seed", range(120))
def test_paths_match_what_changes_the_outputs(seed):
    torch.manual_seed(seed)
    inputs = [torch.randn(3, 4, 2, dtype=torch.float64) for _ in range(INPUTS)]
    outputs, families = run_program(seed, *inputs)
    paths = Graph.record(lambda *given: next(run_program(seed, *given)), *inputs).dependences()
    for i in range(INPUTS):
        changed, _ = run_program(seed, *(torch.randn_like(x) if k == i else x for k, x in enumerate(inputs)))
        for before, after, family, reaching in zip(outputs, changed, families, paths, strict=True):
            assert torch.equal(before, after) or i in reaching
            assert i in family or i not in reaching
