"""Gradients and an optimizer's state have their uses and norms, however the loop is written."""

import pytest
import torch
from support import Graph
from torch import nn
from torch.utils import _pytree as pytree

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.ones(4, 64)


def perceptron():
    return nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 64))


def watched(model, step):
    """The peak is at the end, when all that the step keeps is there."""
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        step()
        torch.ones(1_000_000).sum()
    return recorder.recording


def uses(recording):
    return recording.summary()["memory"]["by_use"]


def norms(recording):
    return {each["parameter"]: each["norm"] for each in recording.to_dict()["gradients"]}


def real_norms(model):
    found = torch.autograd.grad(model(X).sum(), list(model.parameters()))
    return {name: grad.norm().item() for (name, _), grad in zip(model.named_parameters(), found, strict=True)}


def bytes_of(tree):
    tensors = [each for each in pytree.tree_leaves(tree) if torch.is_tensor(each)]
    return sum({each.data_ptr(): each.untyped_storage().nbytes() for each in tensors}.values())


def test_a_step_inside_the_backward_pass():
    model = perceptron()
    optimizers = {each: torch.optim.Adam([each]) for each in model.parameters()}
    for each in model.parameters():
        each.register_post_accumulate_grad_hook(lambda p: (optimizers[p].step(), optimizers[p].zero_grad())[1])
    model(X).sum().backward()
    expected = real_norms(model)
    recording = watched(model, lambda: model(X).sum().backward())
    assert uses(recording)["optimizer_state"] == bytes_of([list(each.state.values()) for each in optimizers.values()])
    assert norms(recording) == pytest.approx(expected, rel=1e-4)
    assert Graph.of(recording).op("addcdiv_")["phase"] == "optimizer"
    assert "was not recorded" not in recording.table()


def test_gradients_that_are_assigned():
    model = perceptron()
    optimizer, expected = torch.optim.SGD(model.parameters()), real_norms(model)

    def step():
        found = torch.autograd.grad(model(X).sum(), list(model.parameters()))
        for parameter, gradient in zip(model.parameters(), found, strict=True):
            parameter.grad = gradient
        optimizer.step()

    recording = watched(model, step)
    assert uses(recording)["gradients"] == bytes_of(list(model.parameters()))
    assert uses(recording)["optimizer_state"] == 0
    assert norms(recording) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("fused", "clips"), [(False, False), (False, True), (True, False), (True, True)])
def test_a_norm_is_unscaled_but_not_clipped(fused, clips):
    model, scaler = perceptron(), torch.amp.GradScaler("cpu")
    optimizer, expected = torch.optim.Adam(model.parameters(), fused=fused), real_norms(model)

    def step():
        scaler.scale(model(X).sum()).backward()
        if clips:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        scaler.step(optimizer)
        scaler.update()

    assert norms(watched(model, step)) == pytest.approx(expected, rel=1e-4)


def test_state_that_a_step_does_not_read():
    model = perceptron()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        (loss := model(X).square().sum()).backward()
        return loss

    optimizer.step(closure)
    found = uses(watched(model, lambda: optimizer.step(closure)))
    assert found["parameters"] == bytes_of(list(model.parameters()))
    assert found["optimizer_state"] == bytes_of(list(optimizer.state.values()))


def test_a_lazy_layer_has_parameters_and_gradients():
    model = nn.LazyLinear(256)
    found = uses(watched(model, lambda: model(X).sum().backward()))
    assert found["parameters"] == found["gradients"] == (64 * 256 + 256) * 4


def test_labels_scales_and_averages_are_not_said_to_be_lost():
    model, labels, scaler = perceptron(), torch.arange(4), torch.amp.GradScaler("cpu")
    optimizer, average = torch.optim.SGD(model.parameters()), torch.optim.swa_utils.AveragedModel(model)

    def step():
        scaler.scale(nn.functional.cross_entropy(model(X), labels)).backward()
        scaler.step(optimizer)
        scaler.update()
        average.update_parameters(model)

    step()
    assert watched(model, step).to_dict()["notes"] == []


def test_a_parameter_that_is_trained_later_is_not_frozen():
    model = perceptron()

    def step():
        for first in (True, False):
            model[0].requires_grad_(first), model[2].requires_grad_(not first)
            model(X).sum().backward()

    assert watched(model, step).summary()["total"]["frozen_parameters"] == 0


@pytest.mark.parametrize("assigns", [False, True])
def test_a_norm_is_never_the_clipped_one(assigns):
    model = perceptron()
    optimizer, expected = torch.optim.SGD(model.parameters()), real_norms(model)

    def step():
        if assigns:
            found = torch.autograd.grad(model(X).sum(), list(model.parameters()))
            for parameter, gradient in zip(model.parameters(), found, strict=True):
                parameter.grad = gradient.clone()
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        else:
            model(X).sum().backward()
            for parameter in model.parameters():
                parameter.grad = parameter.grad.clamp(-1e-3, 1e-3)
        optimizer.step()

    assert norms(watched(model, step)) == (dict.fromkeys(expected) if assigns else pytest.approx(expected, rel=1e-4))


def test_a_layer_has_its_parameters_after_a_step_too():
    model = perceptron()
    optimizer = torch.optim.SGD(model.parameters())
    recording = watched(model, lambda: [(model(X).sum().backward(), optimizer.step()) for _ in range(3)])
    layers = [layer["parameters"] for layer in Graph.of(recording).layers if layer["name"] == "0"]
    assert layers == [64 * 256 + 256] * 3


class OnData(torch.optim.Optimizer):
    def step(self, closure=None):
        closure()
        for parameter in self.param_groups[0]["params"]:
            self.state[parameter].setdefault("mean", torch.ones(1)).mul_(0.9)
            parameter.data.mul_(0.999)


def test_the_updates_of_an_optimizer_that_leaves_gradients_on_are_not_its_closures():
    optimizer = OnData((model := perceptron()).parameters(), {})

    def step():
        optimizer.step(
            lambda: (
                (model[0].weight * optimizer.state[model[0].weight]["mean"]).cos().sum() + model(X).sum()
            ).backward()
        )

    for parameter in model.parameters():
        optimizer.state[parameter]["mean"] = torch.ones(1)
    graph = Graph.of(watched(model, step))
    assert [graph.op("mul_", index)["phase"] for index in range(8)] == ["optimizer"] * 8
    assert graph.op("cos")["phase"] == "forward"
