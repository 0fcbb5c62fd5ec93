"""Recording on whichever accelerator there is. These are skipped where there is none."""

import copy
import json
import runpy

import pytest
import torch
from support import Body, Graph, error_of, run, script
from torch import nn

import fusescope

pytestmark = [
    pytest.mark.skipif(not torch.accelerator.is_available(), reason="no accelerator"),
    pytest.mark.filterwarnings("ignore"),
]
DEVICE = str(torch.accelerator.current_accelerator())


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.scale = nn.Linear(4, 4), torch.ones(4, device=DEVICE)

    def forward(self, x):
        return self.fc(x) * self.scale + torch.arange(4, device=x.device)


def devices(graph):
    return {node["device"] for node in graph.nodes if node.get("shape")}


def test_the_model_and_its_inputs_move_together():
    last = f"{DEVICE}:{torch.accelerator.device_count() - 1}"
    net = script("""
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x) + self.plain
    model = Net(4, 4)
    model.plain = torch.ones(4)
    """)
    assert devices(Graph.export(net, "--input=2x4", "--device", last)) == {last}
    assert "The last is" in run("summary", net, "--input=2x4", f"--device={DEVICE}:99", status=1).stderr
    net = script(f"model = nn.Linear(4, 4).to('{last}')")
    assert devices(Graph.export(net, "--input=2x4")) == {last}
    assert devices(Graph.export(net, "--input=2x4", "--device=cpu")) == {"cpu"}


@pytest.mark.parametrize("device", ["cpu", "meta", DEVICE])
def test_files_made_here_open_anywhere(device):
    model, x = Positions().to(DEVICE), torch.ones(2, 4, device=DEVICE)
    torch.export.save(torch.export.export(model, (x,)), "net.pt2")
    torch.jit.trace(model, x).save("net.pt")
    for file in ("net.pt2", "net.pt"):
        assert {each.partition(":")[0] for each in devices(Graph.export(file, "--device", device))} == {device}


@pytest.mark.parametrize("repeat", [0, 3])
def test_an_ops_time_is_its_kernels(repeat):
    """Launching either product takes as long. The larger is 4,096 times the work."""
    large, small = torch.randn(8192, 8192, device=DEVICE), torch.randn(512, 512, device=DEVICE)
    model = Body(lambda m, a, b: (a @ a, b @ b))
    model(large, small)
    torch.accelerator.synchronize()
    recording = fusescope.record(model, (large, small), repeat=repeat)
    first, second = (op["time_ns"] for op in Graph.of(recording).ops)
    assert first > 10 * second
    assert recording.summary()["launch_times"] is False


def test_the_devices_generator_is_left_as_it_was_and_replayed():
    model, x = (
        nn.Sequential(nn.Linear(64, 64), nn.Dropout(), nn.Linear(64, 64), nn.ReLU()).to(DEVICE),
        torch.ones(8, 64, device=DEVICE),
    )
    module = torch.get_device_module(DEVICE)
    before = torch.get_rng_state(), module.get_rng_state()
    fusescope.record(model, x)
    fused, report = fusescope.fuse(model, x)
    assert all(map(torch.equal, before, (torch.get_rng_state(), module.get_rng_state())))
    assert report["plan"]["verified"]["passed"]
    results = []
    for each in (fused, model):
        torch.manual_seed(1)
        results.append(each(x))
    assert error_of(*results) < 1e-2


def test_no_kernel_of_onednn_is_offered():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Linear(6, 6), nn.GELU()).to(DEVICE)
    with torch.no_grad():
        fusescope.record(model, torch.ones(1, 3, 8, 8, device=DEVICE)).save("net.fsr")
    found = json.loads(run("fuse", "net.fsr", "--json", "--graph=fused.json").stdout)
    assert [(each["rule"], each["runnable"]) for each in found["candidates"]] == [
        ("conv-act", False),
        ("linear-act", False),
    ]
    with open("fused.json") as file:
        assert "mkldnn" not in file.read()


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_a_gelu_keeps_its_form(form):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.GELU(form)).to(DEVICE).eval(), 4 * torch.randn(32, 64, device=DEVICE)
    fused, report = fusescope.fuse(model, x)
    assert report["plan"]["fusions_run"] == (form == "tanh" and DEVICE == "cuda")
    assert (fused(x) - model(x)).abs().max() < 1e-4  # The two forms are 4.7e-4 apart.


@pytest.mark.skipif(DEVICE != "cuda", reason="these ops are CUDA's")
@pytest.mark.parametrize("op", ["gather_stats", "gather_stats_with_counts", "update_stats"])
def test_statistics_that_an_op_writes_undeclared_are_seen_and_put_back(op):
    def body(m, x):
        if op == "update_stats":
            torch.batch_norm_update_stats(x, m.mean, m.var, 0.1)
        else:
            count = 8 if op == "gather_stats" else x.new_full((1,), 8)
            getattr(torch, f"batch_norm_{op}")(x, x[:1], x[:1].abs(), m.mean, m.var, 0.1, 1e-5, count)
        return m.mean + 1

    model = Body(body, mean=torch.zeros(4, device=DEVICE), var=torch.ones(4, device=DEVICE))
    before = copy.deepcopy(model.mean)
    assert Graph.record(model, torch.randn(8, 4, device=DEVICE)).dependences() == [[0]]
    assert torch.equal(model.mean, before)


def test_the_command_verifies_times_and_saves_there():
    net = script("""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(288, 4), nn.ReLU()).eval()
    model[1].running_mean.normal_()
    """)
    said = run("fuse", net, "--input=2x3x8x8", "--device", DEVICE, "--time", "--save=fused.pt2", "--json").stdout
    assert json.loads(said)["plan"]["verified"]["passed"]
    fused, x = torch.export.load("fused.pt2"), torch.randn(2, 3, 8, 8, device=DEVICE)
    assert "batch_norm" not in str(fused.graph)
    assert error_of(fused.module()(x), runpy.run_path(str(net))["model"].to(DEVICE)(x)) < 1e-2
