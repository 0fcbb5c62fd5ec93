"""Seeded programs with state, branches, masks and changing sizes, against eager over several calls."""

import os
import random

import pytest
import torch
from calls import R, answered_when_fused, built, compare, compiled
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = range(int(os.environ.get("FUSESCOPE_SEEDS", 16)))
#: Each takes x of [batch, seq, 8] and keep of [batch, seq], and gives a new x.
PURE = [
    "x = self.fc(x).relu()",
    "x = self.fc(x) * self.fc2(x).tanh()",
    "x = x * x.sigmoid()",
    "x = x * (x.pow(2).mean(-1, keepdim=True) + 0.1).rsqrt()",
    "x = self.bn(self.conv(x.mT)).relu().mT",
    "x = self.bn(self.fc(x.reshape(-1, 8))).view(x.shape)",
    "x = (x @ x.mT / 3).masked_fill(~keep[:, None], -1e9).softmax(-1) @ x",
    "x = torch.where(keep[:, None], x @ x.mT * x.shape[1] ** -0.5, -1e9).softmax(-1) @ x",
    "x = x * keep[..., None] + first",
    "x = self.fc2(x / x.shape[1])",
    "x = x + torch.arange(x.shape[1])[:, None] * 0.1",
    "x = x.clone(); x[:, 0] += 1",
    "x = x + self.total.add_(x.mean((0, 1))) * 0.1",
    "x = self.fc(x * self.scale.mul_(0.9))",
    "self.fc2.weight.mul_(0.9); x = self.fc2(x * 0.5)",
]
TRICKY = [
    "x = self.fc(x).relu() if x.mean() > 0.1 else -x",
    "x = x if keep.all() else x * keep[..., None]",
    "x = self.fc(x) if x.shape[1] > 4 else x.tanh()",
    "x = x + 1 if len(x) == 1 else x",
    "x = x + self.last; self.last = x.mean((0, 1))",
    "self.step += 1; x = x / self.step",
    "self.seen.append(x.mean()); x = x - sum(self.seen) / len(self.seen)",
    "x = x + self.table[self.position]; self.position.add_(1).remainder_(8)",
    "x = x / max(int(keep.sum()), 1)",
    "x = x + x[keep].sum(0) * 0.1",
]


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.fc2, self.conv, self.bn = nn.Linear(8, 8), nn.Linear(8, 8), nn.Conv1d(8, 8, 1), nn.BatchNorm1d(8)
        nn.init.normal_(self.bn.running_mean)
        buffers = {"total": torch.zeros(8), "scale": torch.ones(()), "table": R(8, 8), "position": torch.tensor(0)}
        for name, value in buffers.items():
            self.register_buffer(name, value)
        self.last, self.step, self.seen = torch.zeros(8), 0, []
        self.eval()


def program(seed):
    """Its class, and whether it has only steps that every route must take."""
    choose = random.Random(seed)
    lines = choose.choices(PURE, k=5) + choose.choices(TRICKY, k=seed % 3)
    choose.shuffle(lines)
    scope = {"torch": torch, "__name__": __name__}
    exec("\n    ".join(["def forward(self, x, keep):", "first = x", *lines, "return x"]), scope)
    return type("Program", (Parts,), {"forward": scope["forward"]}), seed % 3 == 0


def inputs(sizes):
    return [(R(*size, 8) + R(()), torch.rand(size) < (0.6 if place else 2)) for place, size in enumerate(sizes)]


CHANGING = [(2, 6), (2, 6), (3, 5), (4, 3), (1, 7), (2, 1), (2, 6)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dynamic", [(), ("batch", "seq")])
def test_a_fused_module_agrees_or_refuses(seed, dynamic):
    build, is_pure = program(seed)
    calls = inputs(CHANGING if dynamic else [(2, 6)] * 5)
    answered = answered_when_fused(build, calls, dims=["x=batch,seq", "keep=batch,seq"], dynamic=dynamic)
    assert answered == len(calls) or not is_pure


@pytest.mark.parametrize("seed", SEEDS)
def test_the_back_end_agrees(seed):
    build, _ = program(seed)
    assert compare(compiled(built(build), dynamic=seed % 2 == 0 or None), build, inputs(CHANGING)) == len(CHANGING)
