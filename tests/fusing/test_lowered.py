"""What makes a fused module fast gives the results of the model, on every call."""

import concurrent.futures
import copy
import pickle

import pytest
import torch
import torchvision
from calls import R, compiled, net
from support import Body, Graph, error_of, run
from torch import nn
from torch.nn import functional as F

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")


@pytest.fixture(autouse=True)
def every_offer_is_taken(monkeypatch):
    monkeypatch.setenv("FUSESCOPE_TUNE", "0")


def passes(report):
    return {each["pass"]: each["effect"] for each in report["plan"]["lowering"]}


def ops_run_by(module, *args):
    module(*args)
    with torch.profiler.profile() as profile:
        module(*args)
    return [event.name for event in profile.events() if event.cpu_parent is None]


def test_resnet_runs_each_convolution_as_one_packed_kernel():
    model, x = torchvision.models.resnet18().eval(), R(2, 3, 64, 64)
    fused, report = fusescope.fuse(model, x)
    assert passes(report)["pack"].startswith("Packs 21 weights")
    assert passes(report)["epilogues"].startswith("Runs 8 residual sums")
    assert sum("packed" in each["runs"] for each in report["plan"]["lowered_ops"]) == 21
    ran = ops_run_by(fused, x)
    assert ran.count("mkldnn::_convolution_pointwise") == 20
    assert not {"aten::add", "aten::add_", "aten::relu_"} & set(ran)
    assert error_of(fused(x), model(x)) < 1e-4


@pytest.mark.parametrize("again", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_is_as_fast_and_an_export_has_plain_weights(again):
    model = Body(lambda m, x: (m.conv(y := m.conv(x)) + y).relu(), conv=nn.Conv2d(4, 4, 3, padding=1))
    fused, _ = fusescope.fuse(model, x := R(2, 4, 5, 5))
    twin = again(fused)
    assert isinstance(twin, torch.fx.GraphModule)
    assert ops_run_by(twin, x) == ops_run_by(fused, x)
    torch.export.save(torch.export.export(twin, (x,)), "net.pt2")
    for module in (twin, torch.export.load("net.pt2").module(), torch.compile(twin, backend="eager")):
        assert error_of(module(x), model(x)) < 1e-5


PRODUCTS = {
    "groups and gaps": (lambda m, x: m.layer(x), nn.Conv2d(8, 12, (3, 2), (2, 1), (1, 2), (2, 3), 4)),
    "by channel, without a bias": (lambda m, x: m.layer(x) + x, nn.Conv2d(8, 8, 3, 1, 1, groups=8, bias=False)),
    "a residual block": (lambda m, x: (y := m.layer(x)) + m.layer(m.layer(y).relu()), nn.Conv2d(8, 8, 3, padding=1)),
    "a residual that is read later": (lambda m, x: (m.layer(y := m.layer(x)) + y) * y, nn.Conv2d(8, 8, 1)),
    "a residual that is returned": (lambda m, x: (m.layer(y := x.sin()) + (z := y.cos()), z), nn.Linear(8, 8)),
    "an input as the residual": (lambda m, x: x + m.layer(x), nn.Linear(8, 8)),
    "a residual that broadcasts": (lambda m, x: m.layer(x) + x[:1].sin(), nn.Linear(8, 8)),
    "a residual under a view": (lambda m, x: (m.layer(x) + (y := x.sin()).view(x.shape), y.sum()), nn.Linear(8, 8)),
    "a sum into the other side": (lambda m, x: (y := x.sin()).add_(m.layer(x)) * y, nn.Linear(8, 8)),
    "a write in between": (lambda m, x: m.layer(y := x.sin()) + y.mul_(2), nn.Linear(8, 8)),
    "a turned weight": (lambda m, x: x.mT @ m.layer.weight[:, 2:], nn.Linear(8, 8)),
    "ReLU": (lambda m, x: m.layer(x).relu(), nn.Linear(8, 3, bias=False)),
    "GELU": (lambda m, x: F.gelu(m.layer(x)), nn.Linear(8, 3)),
    "SiLU": (lambda m, x: F.silu(m.layer(x)), nn.Linear(8, 3)),
    "a part of a result": (lambda m, x: (y := m.layer(x))[..., :4].tanh() * y[..., 4:], nn.Linear(8, 8)),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("route", ["module", "back end"])
def test_a_product_gives_the_models_results_and_leaves_its_input(name, route):
    model, x = Body(PRODUCTS[name][0], layer=PRODUCTS[name][1]), R(2, 8, 8, 8)
    fast = fusescope.fuse(model, x)[0] if route == "module" else compiled(model)
    for given in (x, R(x.shape), R(x.shape).mT, R(x.shape).to(memory_format=torch.channels_last)):
        kept = given.clone()
        assert error_of(fast(given), model(kept)) < 1e-5
        assert torch.equal(given, kept)
    assert not any(report.skipped for report in fusescope.reports())


ATTENTION = {
    "plain": lambda q, k, v: (q, k, v),
    "heads inside": lambda q, k, v: tuple(each.transpose(1, 2).contiguous().transpose(1, 2) for each in (q, k, v)),
    "a mask for each key": lambda q, k, v: (q, k, v, k[:, :1, None, :, 0]),
    "a mask for each head": lambda q, k, v: (q, k, v, q @ k.mT > 0),
    "a row that is masked whole": lambda q, k, v: (q, k, v, (q[0, 0, :, :1] > 0).expand(300, 300)),
    "causal": lambda q, k, v: (q, k, v, None, 0.0, True),
    "fewer keys, causal": lambda q, k, v: (q, k[:, :, :70], v[:, :, :70], None, 0.0, True),
    "groups": lambda q, k, v: (q, k[:, :2], v[:, :2, :, :3]),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_in_onednn_is_torchs(name):
    model = Body(lambda m, x: F.scaled_dot_product_attention(*ATTENTION[name](*x), enable_gqa=name == "groups"))
    fused, _ = fusescope.fuse(model, x := R(3, 2, 4, 300, 8))
    assert error_of(fused(x := R(x.shape)), model(x)) < 1e-5
    assert fused(x).stride() == model(x).stride()


@pytest.mark.parametrize("change", [lambda weight: weight.mul_(2), lambda weight: weight.data.copy_(R(8, 8))])
def test_a_weight_that_changes_is_packed_again(change):
    model, x = net(lambda m, x: m.fc(x)), R(4, 8)
    for fast in (fusescope.fuse(model, x)[0], compiled(model)):
        fast(x)
        change(model.fc.weight)
        assert error_of(fast(x), model(x)) < 1e-5


def test_a_module_that_is_loaded_or_edited_follows():
    model, x = net(lambda m, x: m.fc(x).sin()), R(4, 8)
    fused = copy.deepcopy(fusescope.fuse(model, x)[0])
    fused(x)
    fused.load_state_dict({name: 0 * tensor for name, tensor in fused.state_dict().items()}, assign=True)
    assert not fused(x).any()
    [node] = fused.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
    node.target = torch.ops.aten.cos.default
    fused.recompile()
    assert fused(x).eq(1).all()


def test_whatever_watches_a_call_sees_its_ops():
    model, x = net(lambda m, x: m.fc(x) + x), R(4, 8)
    fused, _ = fusescope.fuse(model, x)
    assert sum(op["flops"] for op in Graph.record(fused, x).ops) == 2 * 4 * 8 * 8
    with torch.enable_grad(), pytest.warns(UserWarning, match="derivatives are wrong where"):
        fused(given := x.clone().requires_grad_()).sum().backward()
    torch.testing.assert_close(given.grad, model.fc.weight.sum(0).expand(4, 8) + 1)
    with torch.autocast("cpu"), pytest.warns(UserWarning, match="switches autocast off"):
        assert error_of(fused(x), model(x)) < 0.02


def test_a_nan_passes_a_linear_layers_relu():
    model, x = net(lambda m, x: m.fc(x).relu()), R(4, 8)
    fused, _ = fusescope.fuse(model, x)
    assert fused(x.fill_(torch.nan)).isnan().all()


def test_an_op_raises_what_it_raises_in_the_model():
    fused, _ = fusescope.fuse(nn.Embedding(5, 3), torch.tensor([1, 2]))
    with pytest.raises(IndexError):
        fused(torch.tensor([1, 7]))


def test_threads_can_share_a_module():
    model = torchvision.models.resnet18().eval()
    images = [R(1, 3, 32, 32) for _ in range(12)]
    fused, _ = fusescope.fuse(model, images[0])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert error_of(list(pool.map(fused, images)), [model(each) for each in images]) < 1e-4


def test_the_timing_sentence_agrees_with_itself_and_names_the_back_ends_part():
    timing = fusescope.fuse(torchvision.models.resnet18().eval(), R(1, 3, 32, 32), time=True)[1]["plan"]["verified"]
    assert timing["timing"]["before"] / timing["timing"]["after"] == pytest.approx(timing["speedup"])
    assert "its back end alone gives" in run("fuse", "example:resnet", "--time").stdout.splitlines()[-1]


@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("odd", [torch.nan, torch.inf])
def test_attention_in_onednn_has_its_nans_where_torchs_has(operand, odd):
    model = Body(lambda m, x: F.scaled_dot_product_attention(*x, is_causal=True))
    fused, _ = fusescope.fuse(model, x := R(3, 1, 2, 70, 8))
    x[operand, 0, 1, 40, 3] = odd
    torch.testing.assert_close(fused(x), model(x), equal_nan=True)


def test_a_weight_whose_writes_are_not_counted_is_not_packed():
    with torch.inference_mode():
        model, x = net(lambda m, x: m.fc(x)), R(4, 8)
        fast = compiled(model)
        fast(x)
        model.fc.weight[3, 1:3] = 5
        assert error_of(fast(x), model(x)) < 1e-5


def test_a_kernel_refuses_a_derivative_and_gives_no_zeros():
    fused, _ = fusescope.fuse(nn.Sequential(nn.Conv2d(2, 2, 1), nn.SiLU()), x := R(1, 2, 3, 3))
    with torch.enable_grad(), pytest.raises(fusescope.Error, match="no derivatives"):
        fused(x.clone().requires_grad_()).sum().backward()
    with pytest.raises(fusescope.Error, match="no derivatives"):
        torch.func.jvp(fused, (x,), (x,))


def test_a_result_that_depends_on_channels_last_is_guarded():
    def body(m, x):
        flat = (y := m.conv(x).relu()).flatten(1)
        y.mul_(2)
        return flat + 1

    with pytest.warns(UserWarning, match="lie in memory"):
        fused, _ = fusescope.fuse(Body(body, conv=nn.Conv2d(4, 4, 1)), x := R(2, 4, 3, 3))
    with pytest.raises(fusescope.Error, match="lie in memory"):
        fused(x.to(memory_format=torch.channels_last))


@pytest.mark.parametrize("also", ["nothing", "the mask", "a part that varies"])
def test_a_weight_that_is_masked_through_a_view_is_folded_with_its_mask(also):
    def body(m, x):
        masks = torch.ones(2, 4, 3, 3, 3)
        masks[0, :, :, 2] = 0
        masks[0, :, :, 1, 1:].zero_()
        if also == "a part that varies":
            masks[1] = x.mean()
        y = m.norm(torch.conv2d(x, m.conv.weight * masks[0]))
        return y if also == "nothing" else y * masks.sum()

    model = Body(body, conv=nn.Conv2d(3, 4, 3), norm=nn.BatchNorm2d(4)).eval()
    fused, report = fusescope.fuse(model, R(1, 3, 6, 6), rules="conv-bn")
    assert [each["verified"]["passed"] for each in report["candidates"] if each["selected"]] == [True]
    for x in R(2, 1, 3, 6, 6):
        assert error_of(fused(x), model(x)) < 1e-5


@pytest.mark.parametrize("route", ["fuse", "back end"])
@pytest.mark.parametrize("returns_it", [False, True])
def test_a_literal_that_is_written_through_a_view_is_folded_as_it_then_is(route, returns_it):
    def body(m, x):
        factors = torch.tensor([1.0, 2, 3, 4])
        factors[1] += 5
        y = m.fc(x) * factors.view(1, 4)
        return y + factors.sum() * x if returns_it else y

    model = Body(body, fc=nn.Linear(4, 4)).eval()
    if route == "fuse":
        fused, report = fusescope.fuse(model, R(2, 4))
    else:
        (fused := compiled(model))(R(2, 4))
        report = fusescope.reports()[0].report
    assert "affine-fold" in [each["rule"] for each in report["candidates"] if each["selected"]]
    for x in R(3, 2, 4):
        assert error_of(fused(x), model(x)) < 1e-5
        if route == "back end":
            model.fc.weight.mul_(2)
