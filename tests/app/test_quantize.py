"""fake-quantize, on quantizers written by hand and on a torch.ao model."""

import json

import pytest
import torch
from cases.fusion import Net
from interpreter import evaluate
from support import fuse, legal, run
from torch import nn
from torch.ao import quantization

import fusescope

RULE = "--rules=fake-quantize,affine-fold"


def whole(x):
    return torch.fake_quantize_per_tensor_affine(x, 0.0625, 101, 0, 255)


def by_channel(m, x):
    return torch.fake_quantize_per_channel_affine(x, m.scale, m.zero, 1, -128, 127)


def net(body):
    torch.manual_seed(0)
    model = Net(body, conv=nn.Conv2d(4, 4, 1))
    model.register_buffer("scale", torch.tensor([0.5, 0.25, 0.125, 0.0625]))
    model.register_buffer("zero", torch.tensor([0, 3, -7, 20], dtype=torch.int32))
    model.register_buffer("gain", torch.tensor([2.0, -0.5, 4.0, 1.0]).view(4, 1, 1))
    return model, 8 * torch.randn(2, 4, 4, 4)  # Wide enough to be clamped at both ends.


@pytest.mark.parametrize(
    ("count", "body"),
    [
        (1, lambda m, x: 3 * whole(x)),
        (1, lambda m, x: whole(x) * -1.7),
        (1, lambda m, x: whole(x) / 4),
        (1, lambda m, x: whole(x).add_(0.5)),
        (1, lambda m, x: whole(x) - 1),
        (1, lambda m, x: 2 - whole(x)),
        (1, lambda m, x: whole(x) * m.gain),
        (1, lambda m, x: whole(x)[:, :, 1:3]),
        (1, lambda m, x: by_channel(m, x) * m.gain),
        (1, lambda m, x: by_channel(m, x) + m.gain),
        (1, lambda m, x: by_channel(m, x)[:, 1::2]),
        (1, lambda m, x: by_channel(m, x)[:, -1]),
        (1, lambda m, x: by_channel(m, x)[0]),
        (3, lambda m, x: (whole(x) * 2 + 1)[:1]),
    ],
)
def test_a_reader_moves_above_the_quantizer_and_computes_the_same(count, body):
    model, x = net(body)
    candidates, graph = fuse(model, x, None, RULE)
    assert legal(candidates, "fake-quantize") == count
    assert graph.op_names[-1].startswith("fake_quantize")
    torch.testing.assert_close(evaluate(graph, model, [x])[0], model(x))
    fused, report = fusescope.fuse(model, x)
    assert all(each["verified"]["passed"] for each in report["candidates"] if each["runnable"])
    torch.testing.assert_close(fused(-x), model(-x))


def test_the_range_is_shown_before_and_after():
    [candidate], _ = fuse(*net(lambda m, x: whole(x) * -2), None, RULE)
    low, high = 0.0625 * (0 - 101), 0.0625 * (255 - 101)
    assert (candidate["range_before"], candidate["range_after"]) == ([low, high], [-2 * high, -2 * low])
    assert "[-6.3125, 9.625] → [-19.25, 12.625]" in run("fuse", "net.fsr").stdout


def test_a_convolution_absorbs_what_was_pulled_up():
    candidates, graph = fuse(*net(lambda m, x: whole(m.conv(x)) * 2 + 1), None, RULE)
    assert (legal(candidates, "fake-quantize"), legal(candidates, "affine-fold")) == (2, 2)
    assert [op["name"] for op in graph.ops if "folded" not in op] == [
        "aten::conv2d",
        "aten::fake_quantize_per_tensor_affine",
    ]


@pytest.mark.parametrize(
    ("reason", "body"),
    [
        ("off the grid", lambda m, x: whole(x) + 0.123),
        ("outside 0 to 255", lambda m, x: whole(x) + 10),
        ("no grid", lambda m, x: whole(x) * 0),
        ("also read by", lambda m, x: ((y := whole(x)) * 2, y.sin())),
        ("another axis", lambda m, x: by_channel(m, x) * m.scale),
        ("may come from item", lambda m, x: whole(x) * x.max().item()),
        ("no integer", lambda m, x: torch.fake_quantize_per_channel_affine(x, m.scale, m.scale, 1, 0, 255) * 2),
    ],
)
def test_a_refusal_says_why(reason, body):
    [candidate], _ = fuse(*net(body), None, RULE)
    assert reason in candidate["reason"]


def trained_with_quantization():
    torch.manual_seed(0)
    model = Net(lambda m, x: m.conv(m.quant(x)) * 0.5, quant=quantization.QuantStub(), conv=nn.Conv2d(4, 4, 3)).train()
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    model = quantization.prepare_qat(model)
    model(x := torch.randn(2, 4, 8, 8))
    return model.eval(), x


@pytest.mark.filterwarnings("ignore")
def test_a_qat_model_fuses_once_its_observers_are_off():
    model, x = trained_with_quantization()
    [candidate], _ = fuse(model, x, None, RULE)
    assert "disable_observer" in candidate["reason"]

    model.apply(quantization.disable_observer)
    fused, report = fusescope.fuse(model, x)
    assert [(each["rule"], each["verified"]["passed"]) for each in report["candidates"] if each["selected"]] == [
        ("fake-quantize", True),
        ("affine-fold", True),
    ]
    torch.testing.assert_close(fused(-x), model(-x))

    model.apply(quantization.disable_fake_quant)
    assert "enable_fake_quant" in fuse(model, x, None, RULE)[0][0]["reason"]


def test_the_cpp_example_fuses_and_verifies():
    report = json.loads(run("fuse", "example:qat", "--json", "--verify").stdout)
    assert legal(report["candidates"], "fake-quantize") > 0
    assert report["plan"]["verified"]["passed"]


def test_a_quantizer_stays_before_a_cut_whose_start_is_a_tensor():
    model, x = net(lambda m, x: by_channel(m, x).narrow(1, torch.tensor(2), 2))
    assert [each for each in fuse(model, x, None, RULE)[0] if each["selected"]] == []
