"""Models that torch.compile cannot take as one graph."""

import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(64, 64), nn.Linear(64, 64)

    def forward(self, x):
        hidden = self.a(x).relu() * 2
        if hidden.mean() > 0.5:
            hidden = hidden / 2
        return x + self.b(hidden).tanh()


class MendedGate(Gate):
    def forward(self, x):
        hidden = self.a(x).relu() * 2
        hidden = torch.where(hidden.mean() > 0.5, hidden / 2, hidden)
        return x + self.b(hidden).tanh()


class Net(nn.Module):
    def __init__(self, gate=Gate):
        super().__init__()
        self.norm, self.gate, self.head = nn.LayerNorm(64), gate(), nn.Linear(64, 10)

    def forward(self, x):
        return self.head(self.gate(self.norm(x))).softmax(-1)


class Looping(nn.Module):
    """One break is in a layer that a loop calls, and one in a loop itself."""

    def __init__(self):
        super().__init__()
        self.gates = nn.ModuleList(Gate() for _ in range(3))

    def forward(self, x):
        x = x.sin()
        for gate in self.gates:
            x = gate(x) * 0.5
        return self.settle(x.cos())

    def settle(self, x):
        for _ in range(2):
            x = x.sigmoid()
            torch._dynamo.graph_break()
            x = x + 1
        return x


def broken():
    torch.manual_seed(0)
    return Net().eval(), (torch.randn(32, 64),)


def mended():
    torch.manual_seed(0)
    return Net(MendedGate).eval(), (torch.randn(32, 64),)


def looping():
    torch.manual_seed(0)
    return Looping().eval(), (torch.randn(32, 64),)
