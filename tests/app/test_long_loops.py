"""A long loop is searched in a few of its copies. That must not show in any result."""

import json
import random

import pytest
import torch
from support import Body, run
from torch import nn
from torch.nn import functional as F

import fusescope

WIDTH = 8
PIECES = [
    lambda own, x, earlier: own.norm(own.first(x)).relu(),
    lambda own, x, earlier: own.first(x) * 0.5 + 1,
    lambda own, x, earlier: x * x.sigmoid(),
    lambda own, x, earlier: F.silu(own.first(x)) * own.second(x),
    lambda own, x, earlier: F.layer_norm(x + earlier, [WIDTH]),
    lambda own, x, earlier: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * own.gain,
    lambda own, x, earlier: own.second(own.layer_norm(x)),
    lambda own, x, earlier: (x @ earlier.T / 3).softmax(-1) @ x,
    lambda own, x, earlier: x @ own.second.weight + own.gain,
    lambda own, x, earlier: own.second(x).add_(earlier).relu_(),
    lambda own, x, earlier: (lambda y: own.norm(y) + y.flip(0))(own.first(x)),
    lambda own, x, earlier: own.conv(x.T[None, :, :, None]).clamp(0, 6)[0, :, :, 0].T,
    lambda own, x, earlier: own.state.add_(x.mean(0)) * x.roll(1),
    lambda own, x, earlier: x.flip(1),
]


def loop(seed, kinds_differ):
    """With `kinds_differ`, the cells are of 37 classes in turn, which is too long a period to be taken for copies."""
    dice = random.Random(seed)
    pieces, shares_weights = dice.choices(PIECES, k=4), seed % 2 == 0

    def body(own, x, earlier):
        for piece in pieces:
            x, earlier = piece(own, x, earlier), x
        return x, earlier

    def parts():
        return {
            "first": nn.Linear(WIDTH, WIDTH),
            "second": nn.Linear(WIDTH, WIDTH, bias=False),
            "norm": nn.BatchNorm1d(WIDTH),
            "layer_norm": nn.LayerNorm(WIDTH),
            "conv": nn.Conv2d(WIDTH, WIDTH, 1),
            "gain": nn.Parameter(torch.ones(WIDTH)),
            "state": nn.Buffer(torch.zeros(WIDTH)),
        }

    def forward(model, x):
        pair = x, x
        for index, cell in enumerate(model.cells):
            pair = cell(*pair)
            if index == 450 and seed % 3 == 0:
                pair = pair[0].tanh(), pair[1]
        return pair[0]

    shared = parts()
    kinds = [type(f"Cell{index}", (Body,), {}) for index in range(37)] if kinds_differ else [Body]
    cells = [kinds[index % len(kinds)](body, **(shared if shares_weights else parts())) for index in range(900)]
    return Body(forward, cells=nn.ModuleList(cells)).eval()


@pytest.mark.parametrize("seed", range(12))
def test_a_long_loop_has_the_candidates_of_one_that_is_searched_whole(seed):
    results = []
    for kinds_differ in (False, True):
        with torch.no_grad():
            fusescope.record(loop(seed, kinds_differ), torch.ones(4, WIDTH)).save("loop.fsr")
        found = json.loads(run("fuse", "loop.fsr", "--json").stdout)
        memory = json.loads(run("summary", "loop.fsr", "--json", "--depth=0").stdout)["memory"]
        results.append((found["candidates"], found["plan"], memory))
    assert len(results[0][0]) >= 899
    assert results[0] == results[1]
