"""One model as Python source, traced, scripted and exported gives the same graph each time."""

import json
import os
import subprocess
import sys
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
from support import Body, Graph, hooked_calls, run, script
from torch import fx
from torch.fx.experimental.optimization import fuse
from torch.utils.flop_counter import FlopCounterMode

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
IMAGE = torch.randn(1, 3, 224, 224)
KINDS = {
    "library": ["torchvision:resnet18"],
    "source": ["net.py:build"],
    "traced": ["traced.bin"],
    "scripted": ["scripted.bin", "--input", "1x3x224x224"],
    "exported": ["exported.bin"],
}


@pytest.fixture(scope="module")
def resnet():
    return torchvision.models.resnet18().eval()


@pytest.fixture(scope="module", params=KINDS)
def recording(request, resnet, tmp_path_factory):
    """The files are named .bin, because their kind must be told by their content."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "traced":
        torch.jit.trace(resnet, IMAGE).save(folder / "traced.bin")
    elif request.param == "scripted":
        torch.jit.script(resnet).save(folder / "scripted.bin")
    elif request.param == "exported":
        with (folder / "exported.bin").open("wb") as file:
            torch.export.save(torch.export.export(resnet, (IMAGE,)), file)
    source = "import torchvision\ndef build(): return torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)"
    script(source, folder / "net.py")
    assert run("record", *KINDS[request.param], "-o", "net.fsr", cwd=folder).stdout == ""
    return folder / "net.fsr"


def test_layer_calls_are_those_that_hooks_report(recording, resnet):
    with hooked_calls(resnet) as calls:
        resnet(IMAGE)
    layers = Graph.export(recording).layers
    assert [layer["name"] for layer in layers] == calls
    assert [layer["type"] for layer in layers] == [type(resnet.get_submodule(name)).__name__ for name in calls]
    assert {layer["via"] for layer in layers} == {"call"}


def test_twenty_convolutions_lie_between_the_input_and_the_output(recording, resnet):
    graph = Graph.export(recording)
    reached = graph.reached_from(graph.inputs[0], ["data"])
    assert sum(op["category"] == "convolution" and op["id"] in reached for op in graph.ops) == 20
    assert graph.outputs[0] in reached
    assert graph.field(graph.inputs + graph.outputs, "shape") == [[1, 3, 224, 224], [1, 1000]]
    assert {param["name"] for param in graph.params if not param["buffer"]} == set(dict(resnet.named_parameters()))
    assert {op["source"].partition(":")[0] for op in graph.ops} == {"resnet.py"}


def test_flops_are_those_of_torchs_counter(recording, resnet):
    with FlopCounterMode(display=False) as counter:
        resnet(IMAGE)
    assert Graph.export(recording).layers[0]["flops"] == counter.get_total_flops()


def test_conv_bn_candidates_are_those_of_the_fx_fuser(recording, resnet):
    folded = len(fx.symbolic_trace(resnet).graph.nodes) - len(fuse(resnet).graph.nodes)
    candidates = json.loads(run("fuse", recording, "--json").stdout)["candidates"]
    assert [each["status"] for each in candidates if each["rule"] == "conv-bn"] == ["legal"] * folded == ["legal"] * 20


def test_the_cpp_resnet_has_torchvisions_layers_and_parameters(resnet):
    graph = Graph.export("example:resnet")
    with hooked_calls(resnet) as calls:
        resnet(IMAGE)
    assert graph.calls == [name for name in calls if not name.endswith(("relu", "pool"))]
    shapes = {param["name"]: param["shape"] for param in graph.params if not param["buffer"]}
    assert shapes == {name: list(value.shape) for name, value in resnet.named_parameters()}


@pytest.mark.parametrize(("name", "shape"), [("transformer", [1, 16, 1000]), ("qat", [1, 16, 32, 32])])
def test_the_other_cpp_examples_record(name, shape):
    graph = Graph.export(f"example:{name}")
    assert (graph.field(graph.outputs, "shape"), graph.dependences()) == ([shape], [[0]])


def test_a_two_layer_gpt2_records_and_draws():
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, architectures=["GPT2LMHeadModel"])
    config.save_pretrained("gpt")
    run("record", "hf:gpt", "-o", "gpt.fsr")
    graph = Graph.export("gpt.fsr")
    assert (graph.nodes[graph.outputs[0]]["shape"], graph.dependences()[0]) == ([1, 16, 50257], [0])
    run("export", "gpt.fsr", "-o", "gpt.svg", "--depth", "all", "--no-fold")
    assert [text.text for text in ET.parse("gpt.svg").findall(".//{*}text")].count("attention causal") == 2


def test_an_exported_program_keeps_its_branches_and_keywords():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.nn.Linear(4, 4)
            self.offset = torch.ones(4)

        def forward(self, x, *, gate):
            with torch.no_grad():
                x = self.inner(x) + self.offset
            return {"y": torch.cond(gate.sum() > 0, torch.sin, torch.cos, (x,))}

    torch.export.save(torch.export.export(Model(), (torch.ones(2, 4),), {"gate": torch.ones(1)}), "net.pt2")
    graph = Graph.export("net.pt2")
    assert graph.op_names == ["linear", "add", "sum", "gt", "is_nonzero", "sin"]
    assert graph.path_of(graph.op("linear")) == ["inner"]
    assert (graph.data["input_names"], graph.data["output_names"]) == (["x", "gate"], ["y"])


def test_a_traced_file_gives_the_shapes_of_nested_inputs():
    class Model(torch.nn.Module):
        def forward(self, pair, named):
            return pair[0].sum() + pair[1].sum() + named["ids"].sum()

    torch.jit.trace(Model(), ((torch.ones(2), torch.ones(3)), {"ids": torch.ones(4, dtype=torch.int64)})).save("net.pt")
    graph = Graph.export("net.pt")
    assert (graph.field(graph.inputs, "shape"), graph.dependences()) == ([[2], [3], [4]], [[0, 1, 2]])


FROZEN = """
import fusescope, torch
from torch.utils.mkldnn import to_mkldnn

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = to_mkldnn(torch.nn.Sequential(torch.nn.Linear(8, 4)))

    def forward(self, x):
        return self.body(x).sin()

frozen, x = torch.jit.freeze(torch.jit.script(Net().eval())), torch.ones(3, 8)
for model in (frozen, torch.nn.Sequential(frozen), lambda x: frozen(x), frozen.forward, lambda x: frozen.forward(x)):
    frozen(x)
    nodes = fusescope.record(model, x).to_dict()["nodes"]
    print([node["name"] for node in nodes if node["kind"] == "op"][-1])
"""


def test_a_module_that_was_frozen_in_this_process_is_recorded():
    """Its call stacks point to methods that freezing has freed. glibc is told to overwrite what is freed."""
    Path("frozen.py").write_text(FROZEN)
    spoiling = {**os.environ, "MALLOC_PERTURB_": "165"}
    done = subprocess.run([sys.executable, "frozen.py"], env=spoiling, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["aten::sin"] * 5


class Coder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up, self.calls = torch.nn.Linear(4, 2), torch.nn.Linear(2, 4), 0

    @torch.jit.export
    def encode(self, x):
        self.calls += 1
        return self.down(x).relu()

    def forward(self, x):
        return self.up(self.encode(x))


def test_a_method_of_a_scripted_module_is_recorded_as_that_of_a_python_one():
    scripted = torch.jit.script(Coder())
    for model in (Coder(), scripted):
        made = fusescope.record(model.encode, torch.ones(3, 4))
        assert [each["name"] for each in Graph.of(made).params] == ["down.weight", "down.bias"]
        assert "down" in Graph.of(made).calls
        assert model.calls == 0


def test_a_weight_that_two_frozen_methods_read_counts_once():
    model = Coder().eval()
    frozen = torch.jit.freeze(torch.jit.script(model), preserved_attrs=["encode"])
    for method, read, unread in ((frozen, 10 + 12, 0), (frozen.encode, 10, 12)):
        made = fusescope.record(method, torch.ones(3, 4))
        assert made.summary()["total"]["parameters"] == read
        assert made.to_dict()["unread_parameters"] == unread


def test_a_frozen_module_on_another_thread_has_only_its_own_ops():
    frozen = torch.jit.freeze(torch.jit.script(torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(2))).eval()))
    with ThreadPoolExecutor(1) as pool:
        graph = Graph.record(Body(lambda m, x: pool.submit(m.frozen, x).result(), frozen=frozen), torch.ones(4))
    assert graph.op_names == ["linear", "linear"]


def test_a_frozen_file_says_that_it_has_no_layers():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()).eval()
    torch.jit.freeze(torch.jit.script(model)).save("net.pt")
    graph = Graph.export("net.pt", "--input", "2x4")
    assert (graph.op_names, graph.calls) == (["linear", "relu"], [""])
    assert "frozen" in graph.stderr
