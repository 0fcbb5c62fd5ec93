"""Verifying raises no false alarm and gives no false comfort, and what it passes can be saved."""

import copy
import json
import os

import corpus
import pytest
import torch
from calls import R, net
from support import Body, error_of, run, script
from torch import nn

import fusescope
from fusescope.fusing._results import plain_result

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")


def calibrated(model, x):
    for module in model.modules():
        if hasattr(module, "running_mean"):
            module.momentum = 1.0
    model.train()(x)
    return model.eval()


def passed(model, args):
    """The rules that were verified. None may fail."""
    report = fusescope.fuse(model, args)[1]
    checked = [each for each in report["candidates"] if each["verified"]]
    assert [each["verified"] for each in checked if not each["verified"]["passed"]] == []
    return {each["rule"] for each in checked}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_trained_cnn_in_16_bits_passes(dtype):
    import torchvision

    model = calibrated(torchvision.models.mobilenet_v3_small(), R(4, 3, 64, 64))
    assert "conv-bn" in passed(model.to(dtype), R(1, 3, 64, 64).to(dtype))


@pytest.mark.parametrize("factor", [6e-8, 1e-6])
@pytest.mark.parametrize("size", [0.01, 0.3])
def test_a_fold_that_float16_cannot_hold_fails_on_a_small_example_too(factor, size):
    model = Body(lambda m, x: m.layer(x) * m.scale, layer=nn.Linear(16, 8, bias=False))
    model.register_buffer("scale", torch.full((8,), factor))
    fused, report = fusescope.fuse(model.half().eval(), (R(4, 16) * size).half())
    assert [each["verified"]["passed"] for each in report["candidates"]] == [False]
    large = (R(4, 16) * 3000).half()
    torch.testing.assert_close(fused(large), model(large), rtol=1e-2, atol=1e-7)


def test_features_far_from_zero_pass():
    model = calibrated(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), R(4, 8) + 2000)
    assert passed(model, R(4, 8) + 2000) == {"linear-bn"}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: copy.deepcopy({"x": x})["x"]])
def test_a_deep_copy_of_an_input_passes(copied):
    model = net(lambda m, x: m.fc(copied(x)).relu() + x[0])
    assert error_of(fusescope.fuse(model, R(4, 8))[0](x := R(4, 8)), model(x)) < 1e-6


@pytest.mark.parametrize("scale", [lambda: torch.sqrt(torch.tensor(8.0)), lambda: torch.tensor(8) ** 0.5])
def test_a_scale_that_is_computed_in_float32_passes(scale):
    model = Body(lambda m, q, k, v: (q @ k.mT / scale()).softmax(-1) @ v)
    assert passed(model, R(3, 2, 2, 6, 8).unbind()) == {"attention"}


def test_reduced_precision_is_off_while_verifying_and_back_afterwards():
    def switches():
        return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32

    seen, model = set(), net(lambda m, x: m.fc(x).relu())
    model.fc.register_forward_hook(lambda *_, see=seen.add: see(switches()))
    torch.set_float32_matmul_precision("high")
    try:
        fusescope.fuse(model, R(4, 8))
        assert switches() == ("high", True)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("highest", False)}


CONV = """
def build():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv{0}d(4, 8, 3), nn.BatchNorm{0}d(8), nn.ReLU())
    return model.eval().to({1}), (torch.randn(2, 4, *[6] * {0}).to({1}),)
"""


def test_only_kernels_that_the_processor_has_are_offered():
    script(CONV.format(2, "torch.bfloat16"))
    done = run("fuse", "net.py:build", "--verify", "--json", env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert {each["rule"] for each in json.loads(done.stdout)["candidates"] if each["runnable"]} == {"conv-bn"}


def test_a_plan_in_which_nothing_ran_is_not_called_verified():
    script("class Net(nn.Module):\n    def forward(self, x):\n        return x.sin().cos()\n")
    said = run("fuse", "net.py", "--input=4", "--verify").stdout
    assert "No fusion ran" in said
    assert "is verified" not in said


def test_saving_random_weights_is_warned_of():
    assert "random" in run("fuse", "torchvision:squeezenet1_1", "--input=1x3x32x32", "--save=f.pt2").stderr


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_a_convolution_with_any_axes_is_saved(axes, portable):
    scope = {}
    exec(script(CONV.format(axes, "torch.float32")).read_text(), scope)
    run("fuse", "net.py:build", "--save=f.pt2", *["--portable"] * portable)
    (model, (x,)), program = scope["build"](), torch.export.load("f.pt2")
    assert error_of(program.module()(-x), model(-x)) < 1e-5
    namespaces = {getattr(node.target, "namespace", "aten") for node in program.graph.nodes}
    assert not portable or namespaces == {"aten"}


@pytest.mark.parametrize(
    "flatten", [lambda y: y.view(-1, 32), lambda y: y.view(len(y), -1), lambda y: y.flatten(1), lambda y: y.view(32)]
)
def test_a_convolution_that_is_viewed_can_be_exported(flatten):
    parts = {"conv": nn.Conv2d(1, 8, 3), "pool": nn.MaxPool2d(2), "head": nn.Linear(32, 10)}
    model, x = Body(lambda m, x: m.head(flatten(m.pool(m.conv(x).relu()))), **parts).eval(), R(1, 1, 6, 6)
    assert error_of(torch.export.export(fusescope.fuse(model, x)[0], (x,)).module()(-x), model(-x)) < 1e-5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.corpus
def test_the_corpus_is_fused_but_for_the_detectors(name):
    model, args, kwargs = corpus.build(name)
    try:
        fused, _ = fusescope.fuse(model, args, kwargs)
    except fusescope.Error as refusal:
        assert type(model).__module__.startswith("torchvision.models.detection"), refusal
        return
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, lambda each: each.flip(-1), (args, kwargs))
    wanted = plain_result(model(*args, **kwargs))
    torch.testing.assert_close(fused(*args, **kwargs), wanted, rtol=1e-3, atol=1e-3)


def test_values_too_small_for_float32_fail_no_fusion():
    model = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 3, bias=False), torch.nn.BatchNorm2d(4)).eval()
    _, report = fusescope.fuse(model, torch.randn(1, 4, 8, 8) * 1e-42)
    assert report["candidates"][0]["verified"]["passed"]
