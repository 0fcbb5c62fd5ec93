"""Weights that are packed, offloaded or swapped count as the plain model's do."""

from collections.abc import Mapping

import pytest
import torch
from support import Body, Graph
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
        return ["scales", "codes"], None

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
    model.spare = nn.Parameter(FourBit(codes.clone(), scales), requires_grad=False)
    total = fusescope.record(model.eval(), X).summary()["total"]
    assert (total["parameters"], total["unread_parameters"]) == (64 * 256, 64 * 256)
    assert total["bytes"] == X.nbytes + codes.nbytes + scales.nbytes + 8 * 256 * 4
    step = fusescope.record(model, X.clone().requires_grad_(), backward=True).summary()
    assert step["memory"]["by_use"]["parameters"] == 2 * codes.nbytes + scales.nbytes


def offloaded(layer):
    """As accelerate does it: the layer has meta parameters, but for the length of each call."""
    weights = {name: each.detach().clone() for name, each in layer.named_parameters()}

    def place(convert, device):
        layer._parameters.update({name: nn.Parameter(convert(each)).to(device) for name, each in weights.items()})

    layer.to("meta")
    layer.register_forward_pre_hook(lambda *_: place(torch.clone, "cpu"))
    layer.register_forward_hook(lambda *_: place(lambda each: each.to("meta"), "meta"))


def cast_for_each_call(layer):
    layer.half()
    layer.register_forward_pre_hook(lambda *_: (layer.float(), None)[1])
    layer.register_forward_hook(lambda *_: (layer.half(), None)[1])


@pytest.mark.parametrize("swap", [offloaded, cast_for_each_call])
@pytest.mark.parametrize("calls", [1, 3])
def test_a_swapped_weight_counts_once_and_for_its_layer(swap, calls):
    model = perceptron()
    for layer in model:
        swap(layer)
    with torch.no_grad(), fusescope.Recorder(model) as recorder:
        for _ in range(calls):
            model(X)
    assert counts(recorder.recording) == (sum(COUNTS), 0, COUNTS * calls)
    assert "frozen" not in recorder.recording.table()


def test_only_one_offloaded_layer_takes_memory_at_a_time():
    model = perceptron().eval()
    for layer in model:
        offloaded(layer)
    recording = fusescope.record(model, X)
    assert recording.summary()["memory"]["peak_bytes"] == pytest.approx(4 * COUNTS[0], rel=0.2)
    assert "33.1K" in recording.to_svg(0)
    stand_ins = [node["name"] for node in recording.to_dict()["nodes"] if node.get("stands_in")]
    assert stand_ins == ["0.weight", "0.bias", "1.weight", "1.bias"]


def test_an_offloaded_tie_counts_once():
    model = nn.Sequential(nn.Linear(64, 64, bias=False), nn.Linear(64, 64, bias=False))
    for layer in model:
        offloaded(layer)
    model[1].weight = model[0].weight
    assert counts(fusescope.record(model, X)) == (64 * 64, 0, [64 * 64] * 2)


def test_a_weight_that_is_read_through_an_attribute_counts():
    layer = Body(lambda m, x: x @ m.codes, weight=nn.Parameter(torch.ones(64, 8), requires_grad=False))
    layer.codes = layer.weight.data
    assert counts(fusescope.record(nn.Sequential(layer), X)) == (64 * 8, 0, [64 * 8])


class OnDisk(Mapping):
    """As accelerate's map of offloaded weights, whose keys cannot even all be looked up."""

    def __iter__(self):
        return iter(["weight"])

    def __len__(self):
        return 1

    def __getitem__(self, key):
        raise KeyError(key)


def test_a_mapping_that_the_model_holds_is_not_looked_up():
    model = perceptron()
    model[0].weights_map = OnDisk()
    assert counts(fusescope.record(model, X)) == (sum(COUNTS), 0, COUNTS)


def test_a_tie_in_an_exported_file_counts_once(tmp_path):
    model, ids = nn.Sequential(nn.Embedding(100, 8), nn.Linear(8, 100, bias=False)), torch.arange(4)
    model[1].weight = model[0].weight
    torch.export.save(torch.export.export(model, (ids,)), tmp_path / "tied.pt2")
    recording = fusescope.record(torch.export.load(tmp_path / "tied.pt2"), ids, backward=True)
    assert counts(recording) == (800, 0, [800, 800])
    assert [(each["parameter"], each["exists"]) for each in recording.to_dict()["gradients"]] == [("0.weight", True)]
