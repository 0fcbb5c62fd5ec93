"""Which candidates are legal, and what the blocked ones are told."""

import json
from pathlib import Path

import pytest
import torch
import torchvision
from cases import fusion as cases
from cases.fusion import Net, conv_bn, image
from interpreter import evaluate
from support import Body, Graph, run
from torch import nn
from torch.nn import functional as F

import fusescope


def report(model, args):
    with torch.no_grad():
        fusescope.record(model, args).save("net.fsr")
    return json.loads(run("fuse", "net.fsr", "--json").stdout)


def candidates(model, args, rule):
    return [each for each in report(model, args)["candidates"] if each["rule"] == rule]


@pytest.mark.parametrize("name", cases.LEGAL)
def test_the_cases_have_their_counts(name):
    rule, legal = cases.LEGAL[name]
    found = candidates(*getattr(cases, name)(), rule)
    assert sum(each["status"] == "legal" for each in found) == legal
    assert found


def weight_changed_between(m, x):
    y = m.conv(x)
    m.conv.weight.data.mul_(2)
    return m.bn(y)


def input_changed_between(m, x):
    y = m.conv(x)
    x.view(-1).zero_()
    return m.bn(y)


def statistics_changed_later(m, x):
    y = m.bn(m.conv(x))
    m.bn.running_mean.add_(1)
    return y


def in_autocast(m, x):
    with torch.autocast("cpu", torch.bfloat16):
        return m.bn(m.conv(x))


def with_a_hook():
    model = conv_bn(lambda m, x: m.bn(m.conv(x)))
    model.conv.register_forward_hook(lambda _, args, y: y.clamp(min=0))
    return model, image()


def plain(m, x):
    return m.bn(m.conv(x))


BLOCKED = {
    "call model.eval()": cases.batch_statistics,
    "is also read by add at fusion.py:": cases.second_reader,
    "zero_ at fusion.py": cases.write_through_view_between,
    "returned by the model": lambda: (conv_bn(lambda m, x: (m.bn(y := m.conv(x)), y)), image()),
    "leaves torch": lambda: (conv_bn(lambda m, x: (m.bn(y := m.conv(x)), y.tolist())), image()),
    "mul_ at test_fuse.py": lambda: (conv_bn(weight_changed_between), image()),
    "writes to an operand of conv2d": lambda: (conv_bn(input_changed_between), image()),
    "is changed by add_": lambda: (conv_bn(statistics_changed_later), image()),
    "depends on the model's input": lambda: (
        conv_bn(lambda m, x: m.bn(F.conv2d(x, m.conv.weight * x.mean()))),
        image(),
    ),
    "differs from pass to pass": lambda: (conv_bn(lambda m, x: m.bn(F.conv2d(x, torch.randn(8, 8, 1, 1)))), image()),
    "autocast": lambda: (conv_bn(in_autocast), image()),
    "comes from clamp": with_a_hook,
    "no batch axis": lambda: (Net(plain, conv=nn.Conv1d(8, 8, 1), bn=nn.BatchNorm1d(8)), (torch.randn(8, 8),)),
    "track_running_stats": lambda: (
        Net(plain, conv=nn.Conv3d(1, 2, 1), bn=nn.BatchNorm3d(2, track_running_stats=False)),
        (torch.randn(2, 1, 2, 2, 2),),
    ),
}


@pytest.mark.parametrize("reason", BLOCKED)
def test_a_blocked_fold_says_why(reason):
    [candidate] = candidates(*BLOCKED[reason](), "conv-bn")
    assert (candidate["status"], candidate["selected"], candidate["bytes_saved"]) == ("blocked", False, 0)
    assert reason in candidate["reason"]
    assert candidate["reason"] in run("fuse", "net.fsr").stdout


def test_rules_compose_through_no_ops():
    model = conv_bn(lambda m, x: F.dropout(m.bn(m.conv(x).float()), 0.5, False).relu_())
    found = report(model, image())
    graph = Graph.export("net.fsr")
    fold, activation = found["candidates"]
    assert graph.field(fold["ops"], "name") == ["aten::conv2d", "aten::to", "aten::batch_norm"]
    assert (activation["rule"], activation["ops"], activation["needs"]) == (
        "conv-act",
        [op["id"] for op in graph.ops],
        [0],
    )
    assert fold["bytes_saved"] == 2 * (2 * 8 * 8 * 8) * 4
    assert found["plan"].items() >= {"ops_before": 5, "ops_after": 1, "verified": None}.items()


@pytest.mark.parametrize(
    ("conv", "body", "reason"),
    [
        (nn.Conv2d(8, 8, 3), lambda m, x: (y := m.conv(x)).relu() + y, "also read by add"),
        (nn.ConvTranspose2d(8, 8, 3), lambda m, x: m.conv(x).relu(), "transposed"),
        (nn.Conv2d(8, 8, 3), lambda m, x: torch.tanh(m.conv(x), out=torch.empty(0)), "out="),
        (nn.Conv2d(8, 8, 3), lambda m, x: F.hardtanh(m.conv(x), -9.0, x.max().item()), "may come from item"),
    ],
)
def test_a_blocked_activation_says_why(conv, body, reason):
    [candidate] = candidates(Net(body, conv=conv), image(), "conv-act")
    assert reason in candidate["reason"]


def test_an_activation_in_float64_is_an_estimate():
    [candidate] = candidates(nn.Sequential(nn.Conv2d(8, 8, 3), nn.SiLU()).double(), (image()[0].double(),), "conv-act")
    assert (candidate["status"], candidate["runnable"]) == ("legal", False)


def check_rewrite(model, x, rules, ops_left, tolerance):
    """The fused graph, run by PyTorch, gives what the model gives."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
                if name != "num_batches_tracked":
                    nn.init.uniform_(tensor, 0.5, 1.5)
    report(model.eval(), (x,))
    run("fuse", "net.fsr", "--rules", rules, "--graph", "fused.json")
    graph = Graph(json.loads(Path("fused.json").read_text()))
    assert sum("folded" not in op for op in graph.ops) == ops_left
    with torch.no_grad():
        [fused], expected = evaluate(graph, model, [x]), model(x)
    assert (fused - expected).abs().max() / expected.abs().max() < tolerance


@pytest.mark.parametrize(
    ("conv", "norm"),
    [
        (nn.Conv1d(4, 6, 3, bias=False), nn.BatchNorm1d(6, eps=0.1)),
        (nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.BatchNorm2d(6)),
        (nn.Conv2d(4, 6, 3, padding="same", dilation=2), nn.BatchNorm2d(6, affine=False)),
        (nn.Conv3d(4, 6, 3), nn.BatchNorm3d(6)),
        (nn.ConvTranspose2d(4, 4, 3), nn.BatchNorm2d(4)),
        (nn.ConvTranspose2d(4, 6, 3, stride=2, output_padding=1, groups=2), nn.BatchNorm2d(6)),
    ],
)
def test_a_fold_is_exact_in_float64(conv, norm):
    x = torch.randn(2, 4, *[6] * len(conv.kernel_size), dtype=torch.float64)
    check_rewrite(nn.Sequential(conv, norm).double(), x, "conv-bn", 1, 1e-13)


def test_a_shared_convolution_gets_a_fold_for_each_use():
    model, (x,) = cases.shared_convolution()
    check_rewrite(model.double(), x.double(), "conv-bn", 4, 1e-13)


@pytest.mark.parametrize(
    "conv", [nn.Conv1d(4, 6, 3, 2, 1), nn.Conv2d(4, 6, 3, padding="same"), nn.Conv3d(4, 6, 3, groups=2)]
)
@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(True), nn.ReLU6(), nn.Hardtanh(-0.3, 0.2), nn.LeakyReLU(0.3), nn.SiLU(), nn.Sigmoid(), nn.Tanh()),
        *(nn.Hardswish(), nn.Hardsigmoid(), nn.GELU(), nn.GELU("tanh")),
    ],
    ids=repr,
)
def test_a_fused_activation_computes_the_same(conv, activation):
    x = 4 * torch.randn(2, 4, *[6] * len(conv.kernel_size))
    check_rewrite(nn.Sequential(conv, activation), x, "conv-act", 1, 1e-5)


def test_a_fused_resnet18_computes_the_same():
    check_rewrite(torchvision.models.resnet18(), torch.randn(1, 3, 64, 64), "conv-bn,conv-act", 69 - 20 - 9, 1e-4)


def test_counts_in_the_table_have_their_thousands_marked():
    model = nn.Sequential(*[Body(lambda _, x: x * x.sigmoid())] * 1200)
    fusescope.record(model, torch.ones(2)).save("net.fsr")
    row = run("fuse", "net.fsr", "--rules", "silu").stdout.splitlines()[1]
    assert row.split()[:5] == ["silu", "1,200", "0", "1,200", "1,200"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_dropout_that_is_switched_off_saves_no_traffic(order):
    model = nn.Sequential(nn.Softmax(1), *[nn.Dropout(inplace=True), nn.Tanh()][::order]).eval()
    assert [each["bytes_saved"] for each in candidates(model, (torch.randn(8, 8),), "pointwise")] == [0]


def test_a_mask_that_a_rewrite_computes_is_taken_off_its_saving():
    def attend(q, first, second):
        return (q @ q.mT + first + second).softmax(-1) @ q

    args = torch.randn(1, 1, 64, 8), torch.randn(1, 1, 64, 64), torch.randn(1, 1, 64, 64)
    [found] = [each for each in fusescope.record(attend, args).fusions()["candidates"] if each["rule"] == "attention"]
    assert found["bytes_saved"] == (4 - 1) * 2 * args[1].nbytes  # Four intermediates go, and the masks' sum comes.
