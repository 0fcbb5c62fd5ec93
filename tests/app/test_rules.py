"""Each rule fires on its spellings and computes the same in float64, and each trap is refused with its reason."""

import json
import math
from pathlib import Path

import corpus
import pytest
import torch
import torchvision
from cases.fusion import Net
from interpreter import evaluate
from support import Graph, run
from torch import nn
from torch.nn import functional as F

import fusescope

SLOPE = math.sqrt(2 / math.pi)


def net(body):
    """Has every layer and tensor that the bodies below use. They take one input of shape [2, 4, 6, 6]."""
    torch.manual_seed(0)
    layers = {
        "conv": nn.Conv2d(4, 4, 3),
        "bare": nn.Conv2d(4, 4, 3, padding=(1, 0), bias=False),
        "up": nn.ConvTranspose2d(4, 4, 3, groups=2),
        "fc": nn.Linear(6, 4),
        "bn": nn.BatchNorm1d(4),
        "frozen": torchvision.ops.FrozenBatchNorm2d(4),
    }
    model = Net(body, **layers)
    for name, shape in {"gain": [6], "offset": [6], "channel": [4, 1, 1], "row": [4], "bias": [6, 6]}.items():
        model.register_buffer(name, torch.rand(shape) + 0.5)
    for buffer in model.frozen.buffers():
        buffer.uniform_(0.5, 1.5)
    model.register_buffer("future", torch.ones(6, 6, dtype=torch.bool).triu(1))
    return model.double(), torch.randn(2, 4, 6, 6, dtype=torch.float64)


def fuse(model, args, kwargs=None, rules=()):
    with torch.no_grad():
        fusescope.record(model, args, kwargs).save("net.fsr")
    found = json.loads(run("fuse", "net.fsr", "--json", "--graph", "fused.json", *rules).stdout)
    graph = Graph(json.loads(Path("fused.json").read_text()))
    removed = sum(each["ops_removed"] for each in found["candidates"])
    assert sum("folded" not in op for op in graph.ops) == found["plan"]["ops_before"] - removed
    return found["candidates"], graph


def legal(candidates, rule):
    return sum(each["rule"] == rule and each["status"] == "legal" for each in candidates)


def centred(x, axes=-1):
    return x - x.mean(axes, True)


def attend(x, scores=lambda s: s, weights=lambda w: w, axis=-1):
    q, k, v = x.sin(), x.cos(), x.tanh()
    return weights(scores(q @ k.transpose(-2, -1)).softmax(axis)) @ v


def heads_viewed_after(m, x):
    q = x.transpose(1, 2)
    return ((q @ q.transpose(2, 3) * 0.3).softmax(3) @ q).view(12, 24)


FIRES = [
    ("linear-bn", 1, lambda m, x: m.bn(m.fc(x.view(-1, 6)))),
    ("linear-bn", 1, lambda m, x: m.bn(torch.addmm(m.fc.bias, x.view(-1, 6), m.fc.weight.t()))),
    ("affine-fold", 4, lambda m, x: (2.5 * m.bare(x) - m.channel) / m.channel + 1),
    ("affine-fold", 2, lambda m, x: m.frozen(m.conv(x))),
    ("affine-fold", 2, lambda m, x: (m.row * m.fc(x)).add_(m.row)),
    ("affine-fold", 1, lambda m, x: m.up(x) * m.channel),
    ("affine-fold", 1, lambda m, x: m.conv(x[0]) * m.channel),
    ("pad-conv", 1, lambda m, x: m.bare(F.pad(x, [1, 1, 2, 2]))),
    ("pad-conv", 1, lambda m, x: m.conv(F.pad(x, [3, 3]))),
    ("gelu", 1, lambda m, x: 0.5 * x * (1.0 + torch.tanh(SLOPE * (x + 0.044715 * torch.pow(x, 3.0))))),
    ("gelu", 1, lambda m, x: x * (((x * x * x * 0.044715 + x) * SLOPE).tanh_().add_(1) / 2)),
    ("gelu", 1, lambda m, x: x * 0.5 * (1 + torch.tanh(SLOPE * x * (1 + 0.044715 * x * x)))),
    ("gelu", 1, lambda m, x: x * (1 + torch.erf(x / math.sqrt(2))) * 0.5),
    ("silu", 1, lambda m, x: x.sigmoid() * x),
    ("silu", 1, lambda m, x: (y := x.sin()).mul_(y.sigmoid())),
    ("silu", 1, lambda m, x: (y := m.fc(x)).mul_(y.sigmoid()) * 2),
    ("layer-norm", 1, lambda m, x: (d := centred(x)) / (d.pow(2).mean(-1, True) + 0.1).sqrt() * m.gain + m.offset),
    ("layer-norm", 1, lambda m, x: m.gain * centred(x) / (x.var(-1, unbiased=False, keepdim=True) + 0.1).sqrt()),
    ("layer-norm", 1, lambda m, x: centred(x, (2, 3)) * (x.var((2, 3), correction=0, keepdim=True) + 0.1).rsqrt() * x),
    ("rms-norm", 1, lambda m, x: m.gain * (x.double() * (x.pow(2).mean(-1, True) + 0.1).rsqrt()).double()),
    ("rms-norm", 1, lambda m, x: x / ((x * x).mean(-1, True) + 0.1).sqrt()),
    ("attention", 1, lambda m, x: attend(x)),
    ("attention", 1, lambda m, x: attend(x, lambda s: s / 3 + m.bias, lambda w: F.dropout(w, 0.5, False))),
    ("attention", 1, lambda m, x: attend(x, lambda s: (s * 0.2).masked_fill_(m.future, -math.inf))),
    ("attention", 1, lambda m, x: ((x * 0.3) @ x.cos()).softmax(-1) @ x),
    ("attention", 1, heads_viewed_after),
]


@pytest.mark.parametrize(("rule", "count", "body"), FIRES)
def test_a_rule_fires_and_computes_the_same(rule, count, body):
    model, x = net(body)
    candidates, graph = fuse(model, x)
    assert [each["status"] for each in candidates if each["rule"] == rule] == ["legal"] * count
    with torch.no_grad():
        torch.testing.assert_close(evaluate(graph, model, [x])[0], model(x), rtol=0, atol=1e-12)


def write_seen_through_a_view(m, x):
    y = x.sin()
    view = y.view(-1)
    y.mul_(y.sigmoid())
    return view.cos()


REFUSED = [
    ("linear-bn", "last axis", lambda m, x: m.bn(m.fc(x[:, :, 0]))),
    ("affine-fold", "another axis", lambda m, x: m.conv(x) * m.row),
    ("affine-fold", "may come from item", lambda m, x: m.conv(x) * x.sum().item()),
    ("affine-fold", "pass to pass", lambda m, x: m.conv(x) + torch.rand(4, 1, 1, dtype=x.dtype)),
    ("affine-fold", "also read by", lambda m, x: ((y := m.conv(x)) * 2, y.sin())),
    ("pad-conv", "'reflect' padding", lambda m, x: m.conv(F.pad(x, [1] * 4, "reflect"))),
    ("pad-conv", "another value", lambda m, x: m.conv(F.pad(x, [1] * 4, value=1))),
    ("pad-conv", "differently", lambda m, x: m.conv(F.pad(x, [0, 1, 0, 1]))),
    ("pad-conv", "channels", lambda m, x: m.conv(F.pad(x[:, :2], [0, 0, 0, 0, 1, 1]))),
    ("pad-conv", "transposed", lambda m, x: m.up(F.pad(x, [1] * 4))),
    ("pad-conv", "by name", lambda m, x: F.conv2d(F.pad(x, [1] * 4), m.conv.weight, padding="same")),
    ("gelu", "0.04 where GELU has 0.044715", lambda m, x: 0.5 * x * (1 + torch.tanh(SLOPE * (x + 0.04 * x**3)))),
    ("gelu", "where GELU has 0.7071068", lambda m, x: 0.5 * x * (1 + torch.erf(SLOPE * x))),
    ("silu", "also returned", lambda m, x: (x * (gate := x.sigmoid()), gate)),
    ("silu", "overwrites", lambda m, x: x.mul_(x.sigmoid())),
    ("silu", "overwrites", write_seen_through_a_view),
    ("layer-norm", "unbiased", lambda m, x: centred(x) / (x.var(-1, keepdim=True) + 0.1).sqrt() * m.gain + m.offset),
    ("layer-norm", "outside the square", lambda m, x: centred(x) / (x.std(-1, correction=0, keepdim=True) + 0.1)),
    ("layer-norm", "last axes", lambda m, x: (d := centred(x, 1)) / (d.pow(2).mean(1, True) + 0.1).sqrt()),
    ("layer-norm", "last axes", lambda m, x: (d := centred(x)) / (d.pow(2).mean((2, 3), True) + 0.1).sqrt()),
    ("rms-norm", "keepdim", lambda m, x: (y := x[0, 0]) * (y.pow(2).mean(-1) + 0.1).rsqrt()),
    ("attention", "last axis", lambda m, x: attend(x, axis=-2)),
    ("attention", "call model.eval()", lambda m, x: attend(x, weights=lambda w: F.dropout(w, 0.5))),
    ("attention", "also returned", lambda m, x: ((w := (x @ x.cos()).softmax(-1)) @ x, w)),
    ("attention", "does not hide", lambda m, x: attend(x, lambda s: s.masked_fill(m.future, 0))),
    ("attention", "ones and zeros", lambda m, x: attend(x, lambda s: s + m.future)),
    ("attention", "fewer than two", lambda m, x: attend(x, lambda s: s + m.gain)),
    ("attention", "leading axes", lambda m, x: (x @ x[:1]).softmax(-1) @ x),
]


@pytest.mark.parametrize(("rule", "reason", "body"), REFUSED)
def test_a_trap_is_refused_with_its_reason(rule, reason, body):
    [candidate] = [each for each in fuse(*net(body))[0] if each["rule"] == rule]
    assert reason in (candidate["reason"] or "")


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: x * x.cos().sigmoid(),
        lambda m, x: x * x.clone().sigmoid_(),
        lambda m, x: (y := x.sin()).sigmoid_() * y,
        lambda m, x: x * (x.pow(4).mean(-1, True) + 0.1).rsqrt(),
        lambda m, x: torch.add(m.conv(x), m.channel, alpha=2),
        lambda m, x: m.channel / m.conv(x),
        lambda m, x: F.max_pool2d(F.pad(x, [1] * 4), 3),
    ],
)
def test_what_only_resembles_a_pattern_is_left_alone(body):
    assert [each for each in fuse(*net(body))[0] if each["status"] == "legal"] == []


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("GPT2LMHeadModel", {"gelu": 2, "attention": 2}),
        ("BertForMaskedLM", {"attention": 2}),
        ("LlamaForCausalLM", {"rms-norm": 5, "attention": 2}),
    ],
)
def test_two_layer_transformers_fuse_and_compute_the_same(name, counts):
    model, _, inputs = corpus.build(f"transformers:{name}", attn_implementation="eager", use_cache=False)
    candidates, graph = fuse(model, (), inputs)
    assert {rule: legal(candidates, rule) for rule in counts} == counts
    with torch.no_grad():
        [logits] = evaluate(graph, model, inputs.values(), literal=torch.tensor(0.0))  # The mask's zero.
        torch.testing.assert_close(logits, model(**inputs).logits)


@pytest.mark.parametrize(
    ("name", "count"), [("resnet50", 53), ("mobilenet_v2", 52), ("efficientnet_b0", 49), ("densenet121", 59)]
)
def test_conv_bn_has_the_counts_of_other_fusers(name, count):
    assert legal(fuse(*corpus.build(f"torchvision:{name}"))[0], "conv-bn") == count


def test_the_cpp_spellings_match():
    candidates = json.loads(run("fuse", "example:transformer", "--json").stdout)["candidates"]
    assert (legal(candidates, "gelu"), legal(candidates, "attention")) == (2, 2)
