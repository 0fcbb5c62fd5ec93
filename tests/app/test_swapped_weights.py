"""Weights that are packed, offloaded or swapped count as the plain model's do."""

import pytest
import torch
from support import Graph
from torch import nn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.ones(8, 64)
COUNTS = [64 * 256 + 256, 256 * 64 + 64]


def perceptron():
    return nn.Sequential(nn.Linear(64, 256), nn.Linear(256, 64))


def counts(recording):
    """In all, of those that no op read, and by layer."""
    total = recording.summary()["total"]
    layers = [layer["parameters"] for layer in Graph.of(recording).layers if layer["name"]]
    return total["parameters"], total["unread_parameters"], layers


class FourBit(torch.Tensor):
    """Two entries in a byte, and a scale for each row."""

    @staticmethod
    def __new__(cls, codes, scales):
        self = cls._make_wrapper_subclass(cls, (len(codes), 2 * codes.shape[1]))
        self.codes, self.scales = codes, scales
        return self

    def __tensor_flatten__(self):
        return ["codes", "scales"], None

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.detach.default:
            return FourBit(args[0].codes, args[0].scales)
        return op(*(each.unpacked() if isinstance(each, FourBit) else each for each in args), **kwargs or {})

    def unpacked(self):
        return torch.cat([self.codes % 16, self.codes // 16], 1) * self.scales


def test_a_packed_subclass_has_its_own_shape_and_the_bytes_of_its_parts():
    model = nn.Linear(64, 256, bias=False)
    codes, scales = torch.ones(256, 32, dtype=torch.uint8), torch.ones(256, 1)
    model.weight = nn.Parameter(FourBit(codes, scales), requires_grad=False)
    model.spare = nn.Parameter(FourBit(codes.clone(), scales.clone()), requires_grad=False)
    total = fusescope.record(model.eval(), X).summary()["total"]
    assert (total["parameters"], total["unread_parameters"]) == (64 * 256, 64 * 256)
    assert total["bytes"] == X.nbytes + codes.nbytes + scales.nbytes + 8 * 256 * 4
    step = fusescope.record(model, X.clone().requires_grad_(), backward=True).summary()
    assert step["memory"]["by_use"]["parameters"] == 2 * (codes.nbytes + scales.nbytes)
