"""A TorchScript model is recorded as calling it in Python runs it."""

import json
import time

import numpy as np
import pytest
import torch
from support import Graph, run
from torch import Tensor, nn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def before(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0].sin(),)


def after(module, inputs: tuple[Tensor], result: Tensor) -> Tensor:
    return result.softmax(-1) + inputs[0]


def hooked():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval()
    model.register_forward_pre_hook(before)
    model.register_forward_hook(after)
    return torch.jit.script(model)


@pytest.mark.parametrize("given", ["2x4", "x.npy", None])
def test_the_models_own_hooks_run_inside_its_layer(given):
    hooked().save("net.pt")
    np.save("x.npy", np.ones((2, 4), dtype=np.float32))
    graph = Graph.export("net.pt", "--input", given) if given else Graph.record(hooked(), torch.ones(2, 4))
    assert graph.op_names == ["sin", "linear", "relu", "softmax", "add"]
    assert [layer["id"] for layer in graph.layers if layer["name"] == ""] == [0]
    assert graph.op("sin")["parent"] == 0
    assert graph.path_of(graph.op("linear")) == ["0"]


def test_a_saved_fusion_has_the_hooks():
    (model := hooked()).save("net.pt")
    run("fuse", "net.pt", "--input", "2x4", "--save", "fused.pt2")
    x = torch.randn(2, 4)
    torch.testing.assert_close(torch.export.load("fused.pt2").module()(x), model(x))


class Steps(nn.Module):
    def forward(self, x, steps=torch.tensor(5)):  # noqa: B008
        for _ in range(int(steps)):
            x = x.sin()
        return x


def test_a_default_tensor_keeps_its_value():
    torch.jit.script(Steps()).save("net.pt")
    assert Graph.export("net.pt", "--input", "2x4").op_names.count("sin") == 5


class Counter:
    def __init__(self):
        self.calls = 0


class Remembering(nn.Module):
    seen: dict[str, list[Tensor]]

    def __init__(self):
        super().__init__()
        self.seen, self.counter = {"x": [torch.ones(1)]}, Counter()

    def forward(self, x):
        self.seen["x"].append(x)
        self.counter.calls += 1
        return torch.cat(self.seen["x"]) * self.counter.calls


def test_nested_attributes_are_put_back():
    model = torch.jit.script(Remembering())
    fusescope.record(model, torch.ones(1))
    assert model(torch.ones(1)).tolist() == [1, 1]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_device_keeps_weights_tied_and_trainable(device):
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    model[1].weight = model[0].weight
    torch.jit.script(model).save("net.pt")
    np.save("x.npy", np.ones((2, 4), dtype=np.float32))
    total = json.loads(run("summary", "net.pt", "--input", "x.npy", "--json", "--device", device).stdout)["total"]
    assert (total["parameters"], total["frozen_parameters"], total["unread_parameters"]) == (16, 0, 0)


class Scaled(nn.Module):
    def forward(self, x):
        return x * torch.tensor([[1.0, 2.0]]) + torch.as_tensor([x.size(0), 7], dtype=torch.float64).float()


@pytest.mark.parametrize("from_file", [False, True])
def test_a_list_becomes_one_literal_as_in_python(from_file):
    (model := torch.jit.script(Scaled().eval())).save("net.pt")
    x = torch.randn(3, 2)
    graph = Graph.export("net.pt", "--input", "3x2") if from_file else Graph.record(model, x)
    assert graph.op_names == Graph.record(Scaled(), x).op_names == ["mul", "to", "add"]
    assert [each["shape"] for each in graph.nodes if each.get("origin") == "literal"] == [[1, 2], [2]]

    run("fuse", "net.pt", "--input", "3x2", "--save", "fused.pt2")
    torch.testing.assert_close(torch.export.load("fused.pt2").module()(x), model(x))


def doubled(x):
    return x * torch.tensor([2.0], requires_grad=True)


class Helped(nn.Module):
    def forward(self, x):
        return doubled(x) + torch.tensor(1.0)


def test_a_free_functions_literal_is_one_too_and_may_take_a_gradient():
    torch.jit.script(Helped()).save("net.pt")
    graph = Graph.export("net.pt", "--input", "3x2", "--backward")
    assert graph.op_names[:2] == ["mul", "add"]
    assert [each["shape"] for each in graph.nodes if each.get("origin") == "literal"] == [[1]]
    assert "no recorded op filled" not in graph.stderr


def forked_twice(x):
    return torch.jit.wait(torch.jit.fork(torch.tanh, x)) * torch.tensor([2.0])


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.members = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.ReLU()) for _ in range(2))

    def forward(self, x):
        futures = [torch.jit.fork(member, x) for member in self.members]
        futures.append(torch.jit.fork(forked_twice, x))
        return torch.stack([torch.jit.wait(each) for each in futures])


@pytest.mark.parametrize("from_file", [False, True])
def test_forked_work_is_recorded_in_order_and_in_its_layers(from_file):
    (model := torch.jit.script(Ensemble().eval())).save("net.pt")
    graph = Graph.export("net.pt", "--input", "3x4") if from_file else Graph.record(model, torch.ones(3, 4))
    assert graph.op_names == ["linear", "relu", "linear", "relu", "tanh", "mul", "stack"]
    assert graph.path_of(graph.op("linear", 1))[-1] == "members.1.0"
    assert graph.path_of(graph.op("stack")) == []


def clipped(x):
    return x.clamp_(-20.0, 20.0) + torch.ones(x.size(1))


def forked_clip(x):
    return torch.jit.wait(torch.jit.fork(clipped, x * 2)).neg()


class Forking(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return forked_clip(torch.jit.wait(torch.jit.fork(self.norm, x)))


def hooked_script(model):
    model = torch.jit.script(model)
    torch.nn.Module.register_forward_hook(model, lambda *_: None)
    return model


FORKS_IN_PYTHON = {
    "a function": lambda _: torch.jit.script(forked_clip),
    "a child": lambda model: nn.Sequential(torch.jit.script(model)),
    "hooked": hooked_script,
}


@pytest.mark.parametrize("make", FORKS_IN_PYTHON.values(), ids=FORKS_IN_PYTHON)
def test_work_that_is_forked_to_other_threads_is_seen_and_undone(make):
    graph = Graph.record(make(model := Forking()), torch.randn(3, 4))
    assert graph.op_names[-5:] == ["mul", "clamp_", "ones", "add", "neg"]
    assert ["forked work" in note for note in graph.data["notes"]] == [True]
    assert not model.norm.running_mean.any()


@pytest.mark.parametrize("make", FORKS_IN_PYTHON.values(), ids=FORKS_IN_PYTHON)
def test_a_fused_model_has_the_work_that_was_forked_to_other_threads(make):
    fused, _ = fusescope.fuse(model := make(Forking().eval()), x := torch.randn(3, 4))
    torch.testing.assert_close(fused(x * 100), model(x * 100))


def count_until(stop, count):
    while not bool(stop):
        count.add_(1)
    return count


def forked_count(stop, count):
    return torch.jit.fork(count_until, stop, count)


def test_another_programs_fork_is_no_part_of_the_pass():
    def waiting(x):
        start = counted[0]
        while counted[0] < start + 3:
            time.sleep(0.001)
        return x.sin()

    stop, counted = np.zeros(1), np.zeros(1)
    future = torch.jit.script(forked_count)(torch.from_numpy(stop), torch.from_numpy(counted))
    try:
        graph = Graph.record(waiting, torch.ones(2))
    finally:
        stop[0] = 1
        future.wait()
    assert (graph.op_names, graph.data["notes"]) == (["sin"], [])


class Summing(nn.Module):
    def forward(self, x):
        total = torch.tensor([0.0])
        total += (x + torch.randn_like(x)).sum()
        return total


@pytest.mark.parametrize("kind", [Ensemble, Summing])
def test_a_fork_and_a_sum_that_starts_from_a_literal_are_saved(kind):
    (model := torch.jit.script(kind().eval())).save("net.pt")
    run("fuse", "net.pt", "--input", "3x4", "--save", "fused.pt2")
    x, results = torch.randn(3, 4), []
    for each in (model, torch.export.load("fused.pt2").module(), fusescope.fuse(model, x)[0]):
        torch.manual_seed(0)
        results.append(each(x))
    torch.testing.assert_close(results[1:], results[:1] * 2)


class Rooted(nn.Module):
    def forward(self, x):
        return x / torch.tensor(x.size(-1), dtype=torch.float).sqrt()


def test_a_number_keeps_the_ops_that_stored_recordings_have():
    graph = Graph.record(torch.jit.script(Rooted()), torch.ones(4))
    assert graph.op_names == ["to", "sqrt", "div"]
