"""Each rule fires on its spellings and computes the same in float64, and each trap is refused with its reason."""

import json
import math

import corpus
import pytest
import torch
import torchvision
from cases.fusion import Net
from interpreter import evaluate
from support import error_of, fuse, legal, run
from torch import nn
from torch.fx.experimental.optimization import fuse as fx_fuse
from torch.nn import functional as F

import fusescope

SLOPE = math.sqrt(2 / math.pi)
NO_ESTIMATES = "--rules=-add-norm,-swiglu,-rotary,-pointwise"


def net(body):
    """Has every layer and tensor that the bodies below use. They take one input of shape [2, 4, 6, 6]."""
    torch.manual_seed(0)
    layers = {
        "conv": nn.Conv2d(4, 4, 3),
        "bare": nn.Conv2d(4, 4, 3, padding=(1, 0), bias=False),
        "up": nn.ConvTranspose2d(4, 4, 3, groups=2),
        "fc": nn.Linear(6, 4),
        "wide": nn.Linear(6, 8, bias=False),
        "same": nn.Conv2d(4, 4, 3, padding=1),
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


def centred(x, axes=-1):
    return x - x.mean(axes, True)


def attend(x, scores=lambda s: s, weights=lambda w: w, axis=-1):
    q, k, v = x.sin(), x.cos(), x.tanh()
    return weights(scores(q @ k.transpose(-2, -1)).softmax(axis)) @ v


def heads_viewed_after(m, x):
    q = x.transpose(1, 2)
    return ((q @ q.transpose(2, 3) * 0.3).softmax(3) @ q).view(12, 24)


def rotate(x):
    return torch.cat([-x[..., 3:], x[..., :3]], -1)


def sibling_written_between(m, x):
    y = x.sin()
    first = m.fc(y)
    y.mul_(2)
    return first, m.wide(y)


FIRES = [
    ("matmul-add", 1, lambda m, x: x @ m.bias + m.gain),
    ("matmul-add", 1, lambda m, x: x.matmul(m.fc.weight.t()).add_(m.fc.bias)),
    ("matmul-add", 1, lambda m, x: m.bias + x[0, 0].mm(x[0, 1])),
    ("matmul-add", 1, lambda m, x: x[0].bmm(x[1]) + m.bias),
    ("linear-act", 1, lambda m, x: m.fc(x).relu_()),
    ("linear-act", 1, lambda m, x: F.gelu(m.wide(x))),
    ("linear-act", 1, lambda m, x: torch.addmm(m.gain, x.view(-1, 6), m.bias).view(2, 24, 6).relu()),
    ("linear-act", 1, lambda m, x: (x @ m.bias + m.gain).relu()),
    ("sibling-linear", 1, lambda m, x: torch.cat([m.fc(x), m.wide(x)], -1)),
    ("sibling-linear", 1, lambda m, x: m.fc(x).view(2, 4, 6, 2, 2).transpose(1, 3).sum() * m.wide(x).sin()),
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
    ("rms-norm", 1, lambda m, x: m.gain * (x.to(x.dtype) * (x.pow(2).mean(-1, True) + 0.1).rsqrt()).type_as(x)),
    ("rms-norm", 1, lambda m, x: x / ((x * x).mean(-1, True) + 0.1).sqrt()),
    ("rms-norm", 1, lambda m, x: x * ((x * x).mean(-1, True).clamp(-1, math.inf) + 0.1).rsqrt()),
    ("attention", 1, lambda m, x: attend(x)),
    ("attention", 1, lambda m, x: attend(x, lambda s: s / 3 + m.bias, lambda w: F.dropout(w, 0.5, False))),
    ("attention", 1, lambda m, x: attend(x, lambda s: (s * 0.2).masked_fill_(m.future, -math.inf))),
    ("attention", 1, lambda m, x: ((x * 0.3) @ x.cos()).softmax(-1) @ x),
    ("attention", 1, heads_viewed_after),
]


@pytest.mark.parametrize(("rule", "count", "body"), FIRES)
def test_a_rule_fires_and_computes_the_same(rule, count, body):
    model, x = net(body)
    candidates, graph = fuse(model, x, None, NO_ESTIMATES)
    assert [each["status"] for each in candidates if each["rule"] == rule] == ["legal"] * count
    with torch.no_grad():
        torch.testing.assert_close(evaluate(graph, model, [x])[0], model(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "count", "body"),
    [
        *FIRES,
        ("conv-add-act", 1, lambda m, x: (m.same(x) + x).relu()),
        ("conv-add-act", 1, lambda m, x: x.sin().add_(m.frozen(m.same(x))).relu_()),
        ("linear-act", 1, lambda m, x: F.gelu(m.fc(x), approximate="tanh")),
    ],
)
def test_a_fused_module_holds_for_other_inputs(rule, count, body):
    model, x = net(body)
    fused, report = fusescope.fuse(model.float(), x.float())
    assert [each["verified"]["passed"] for each in report["candidates"] if each["rule"] == rule] == [True] * count
    other = torch.randn(x.shape)
    assert error_of(fused(other.clone()), model(other)) < 1e-5


@pytest.mark.parametrize(
    ("rule", "ops", "body"),
    [
        ("add-norm", 2, lambda m, x: F.layer_norm(y := x + x.flip(0), [6]) @ y),
        ("add-norm", 2, lambda m, x: F.rms_norm(x + x.flip(0), [6])),
        ("add-norm", 3, lambda m, x: F.layer_norm((x + x.flip(0)).type_as(torch.ones(1)), [6])),
        ("swiglu", 2, lambda m, x: x.flip(0) * F.silu(x)),
        ("rotary", 7, lambda m, x: x * m.bias + rotate(x) * m.gain),
        ("pointwise", 4, lambda m, x: (y := x.exp()).sin() * y.cos()),
        ("pointwise", 3, lambda m, x: (x - m.gain).abs().sum(-1)),
    ],
)
def test_an_estimate_is_one_op_and_is_never_called_verified(rule, ops, body):
    model, x = net(body)
    [candidate], graph = fuse(model, x)
    assert (candidate["rule"], len(candidate["ops"]), candidate["ops_removed"]) == (rule, ops, ops - 1)
    assert (candidate["status"], candidate["runnable"]) == ("legal", False)
    assert graph.op("fusescope::" + rule.replace("-", "_"))["fused_from"] == candidate["ops"]
    assert fusescope.fuse(model, x)[1]["candidates"][0]["verified"] is None


def test_a_pointwise_region_saves_the_traffic_of_its_intermediates():
    model, x = net(lambda m, x: (y := x.exp()).sin() * y.cos())
    assert fuse(model, x)[0][0]["bytes_saved"] == 3 * 2 * x.nbytes


def write_seen_through_a_view(m, x):
    y = x.sin()
    view = y.view(-1)
    y.mul_(y.sigmoid())
    return view.cos()


REFUSED = [
    ("matmul-add", "no bias", lambda m, x: x @ m.bias + x.sin()),
    ("matmul-add", "also read by", lambda m, x: ((y := x @ m.bias) + m.gain, y.sin())),
    ("linear-act", "also returned", lambda m, x: ((y := m.fc(x)).relu(), y)),
    ("conv-add-act", "needs one shape", lambda m, x: (m.same(x) + x[:1]).relu()),
    ("conv-add-act", "also read by", lambda m, x: ((y := m.same(x) + x).relu(), y.sin())),
    ("conv-add-act", "transposed", lambda m, x: (m.up(x) + F.pad(x, [1] * 4)).relu()),
    ("conv-add-act", "memory formats", lambda m, x: (x.to(memory_format=torch.channels_last) + m.same(x)).relu()),
    ("sibling-linear", "contiguous", lambda m, x: (m.fc(x).view(-1), m.wide(x))),
    ("sibling-linear", "model's input", lambda m, x: (m.fc(x), F.linear(x, x[0, 0]))),
    ("add-norm", "also read by flip", lambda m, x: ((y := x + x.flip(0)).flip(1), F.layer_norm(y, [6]))),
    ("swiglu", "also returned", lambda m, x: (x.flip(0) * (y := F.silu(x)), y)),
    ("rotary", "also returned", lambda m, x: (x * m.bias + (y := rotate(x)) * m.gain, y)),
    ("pointwise", "also read by", lambda m, x: ((y := x.exp()).flip(0), y.sin())),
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
    ("attention", "leading axes", lambda m, x: (x @ x[:1]).softmax(-1) @ x),
    ("layer-norm", "a floor", lambda m, x: (d := centred(x)) * (d.pow(2).mean(-1, True).clamp(min=0.1) + 0.1).rsqrt()),
    ("rms-norm", "a ceiling", lambda m, x: x * (x.pow(2).mean(-1, True).clamp(max=9.0) + 0.1).rsqrt()),
    ("pad-conv", "a second time", lambda m, x: F.conv2d(y := F.pad(x, [1] * 4), y)),
    ("sibling-linear", "its memory", lambda m, x: (m.fc(y := x[0, 0, :1]), m.wide(y).as_strided([2], [1], 0))),
    ("attention", "another dtype", lambda m, x: attend(x, lambda s: s + torch.tensor(1))),
    ("affine-fold", "more axes", lambda m, x: m.conv(x) * m.channel[None, None]),
    ("affine-fold", "cannot hold", lambda m, x: F.linear(x.half(), m.fc.weight.half()) / 1e5),
    ("matmul-add", "not contiguous", lambda m, x: m.bias.t() + x[0, 0] @ m.bias),
    ("layer-norm", "names no axis", lambda m, x: ((y := x[0, 0, 0]) - y.mean()) / (y.var(correction=0) + 0.1).sqrt()),
    ("rms-norm", "a floor", lambda m, x: x * (x.pow(2).mean(-1, True) + 0.1).rsqrt().clamp(max=10)),
    ("affine-fold", "cannot hold", lambda m, x: m.conv(x) / 0.0),
    ("affine-fold", "cannot hold", lambda m, x: F.linear(x.half(), m.fc.weight.half()) * 1e-7),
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
        lambda m, x: m.same(m.frozen(x)),
        lambda m, x: x * m.bias + rotate(x.flip(0)) * m.gain,
        lambda m, x: torch.ops.aten.threshold_backward(m.same(x), x, 0),
        sibling_written_between,
    ],
)
def test_what_only_resembles_a_pattern_is_left_alone(body):
    assert [each for each in fuse(*net(body), None, "--rules=-pointwise")[0] if each["status"] == "legal"] == []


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
    candidates, graph = fuse(model, (), inputs, NO_ESTIMATES)
    assert {rule: legal(candidates, rule) for rule in counts} == counts
    with torch.no_grad():
        [logits] = evaluate(graph, model, inputs.values())
        torch.testing.assert_close(logits, model(**inputs).logits)


@pytest.mark.parametrize(
    ("name", "count"), [("resnet50", 53), ("mobilenet_v2", 52), ("efficientnet_b0", 49), ("densenet121", 59)]
)
def test_conv_bn_has_the_counts_of_other_fusers(name, count):
    model, args, _ = corpus.build(f"torchvision:{name}")
    norms = [sum(isinstance(each, nn.BatchNorm2d) for each in net.modules()) for net in (model, fx_fuse(model))]
    assert legal(fuse(model, args)[0], "conv-bn") == norms[0] - norms[1] == count


def test_the_cpp_spellings_match():
    candidates = json.loads(run("fuse", "example:transformer", "--json").stdout)["candidates"]
    assert (legal(candidates, "gelu"), legal(candidates, "attention")) == (2, 2)


def everything(m, x):
    x = m.same(F.pad(x, [1] * 4))[..., 1:-1, 1:-1].contiguous()
    x = (m.frozen(m.same(x)) + x).relu()
    x = centred(x) / (x.var(-1, unbiased=False, keepdim=True) + 0.1).sqrt()
    x = attend(x, lambda s: s / 3) @ m.bias + m.gain
    x = x * (x.pow(2).mean(-1, True) + 0.1).rsqrt()
    x = torch.fake_quantize_per_tensor_affine(x, 0.1, 100, 0, 255) * 2
    x = m.bn(m.fc(x.view(-1, 6))).relu().sum() * m.wide(x)
    return (x * x.sigmoid()).flip(0) @ (0.5 * x * (1 + torch.erf(x / math.sqrt(2)))).mT


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", ["net.pt", "net.pt2"])
def test_traced_and_exported_models_have_the_same_candidates(file):
    model, x = net(everything)
    model, x = model.float(), x.float()
    expected = [(each["rule"], each["status"]) for each in fuse(model, x, None, NO_ESTIMATES)[0]]
    if file == "net.pt":
        torch.jit.trace(model, x).save(file)
    else:
        torch.export.save(torch.export.export(model, (x,)), file)
    found = json.loads(run("fuse", file, "--input=2x4x6x6", "--json", "--verify", NO_ESTIMATES).stdout)
    assert [(each["rule"], each["status"]) for each in found["candidates"]] == expected
    assert len({rule for rule, status in expected if status == "legal"}) == 12


@pytest.mark.parametrize("body", [lambda m, x: x @ m.w.mH + m.b, lambda m, x: F.linear(x, m.w).conj() * 2])
def test_no_rule_looks_through_a_conjugate(body):
    model, x = Net(body), torch.randn(2, 3, 4, dtype=torch.cfloat)
    model.register_buffer("w", torch.randn(5, 4, dtype=torch.cfloat))
    model.register_buffer("b", torch.randn(5, dtype=torch.cfloat))
    fused, report = fusescope.fuse(model, x)
    assert all(each["verified"]["passed"] for each in report["candidates"] if each["verified"])
    torch.testing.assert_close(fused(x), model(x))


def test_a_softmax_between_two_linear_layers_is_no_blocked_attention():
    model = nn.Sequential(nn.Linear(4, 4), nn.Softmax(-1), nn.Linear(4, 4))
    assert fuse(model, torch.randn(2, 4))[0] == []


def test_talking_heads_are_a_blocked_attention():
    def mixed(m, scores):
        return m.mix(scores.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    model = Net(lambda m, x: mixed(m, mixed(m, x @ x.mT).softmax(-1)) @ x, mix=nn.Linear(4, 4))
    assert [each["status"] for each in fuse(model, torch.randn(2, 4, 6, 6), None, "--rules=attention")[0]] == [
        "blocked"
    ]
