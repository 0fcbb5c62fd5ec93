"""Runs the program, and reads its JSON as another program would."""

import collections
import contextlib
import json
import subprocess
import tempfile
import textwrap
from pathlib import Path

import torch
from torch import nn
from torch.utils import _pytree as pytree

import fusescope

CASES = Path(__file__).parent / "cases"


def run(*arguments, status=0, **options):
    done = subprocess.run(["fusescope", *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def script(source, name="net.py"):
    """Writes a model file whose first two lines import torch and nn."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("import torch\nfrom torch import nn\n" + textwrap.dedent(source).lstrip("\n"))
    return path


def fuse(model, args, kwargs=None, *options):
    """Records net.fsr, and returns its candidates and the graph after the plan."""
    with torch.no_grad():
        fusescope.record(model, args, kwargs).save("net.fsr")
    return fuse_again(*options)


def fuse_again(*options):
    found = json.loads(run("fuse", "net.fsr", "--json", "--graph", "fused.json", *options).stdout)
    graph = Graph(json.loads(Path("fused.json").read_text()))
    running = [op for op in graph.ops if "folded" not in op and not ("helper" in op and op["bytes"] == 0)]
    removed = sum(each["ops_removed"] for each in found["candidates"] if each["selected"])
    assert found["plan"]["ops_after"] == found["plan"]["ops_before"] - removed
    assert len(running) <= found["plan"]["ops_after"] <= sum("folded" not in op for op in graph.ops)
    return found["candidates"], graph


def legal(candidates, rule):
    return sum(each["rule"] == rule and each["status"] == "legal" for each in candidates)


def error_of(result, reference):
    """The worst max|difference| / max|reference| among the tensors of two results."""
    pairs = list(zip(pytree.tree_leaves(result), pytree.tree_leaves(reference), strict=True))
    assert all(a.shape == b.shape for a, b in pairs)
    return torch.stack([(a - b).abs().max() / b.abs().max().clamp(min=1e-30) for a, b in pairs]).max().item()


class Body(nn.Module):
    """A module whose forward is `body(self, *inputs)`, over the given attributes."""

    def __init__(self, body, **attributes):
        super().__init__()
        self.body = body
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *inputs, **named):
        return self.body(self, *inputs, **named)


@contextlib.contextmanager
def hooked_calls(model):
    """The paths of the modules that PyTorch's own hooks see called, in order."""
    names = {module: name for name, module in model.named_modules()}
    calls = []
    with nn.modules.module.register_module_forward_pre_hook(lambda module, _: calls.append(names.get(module))):
        yield calls


class Graph:
    def __init__(self, data):
        self.data = data
        self.nodes, self.edges = data["nodes"], data["edges"]
        self.inputs, self.outputs = data["inputs"], data["outputs"]
        self.layers, self.ops, self.params = (
            [node for node in self.nodes if node["kind"] == kind] for kind in ("layer", "op", "param")
        )
        self.after = collections.defaultdict(list)
        for edge in self.edges:
            self.after[edge["from"]].append(edge)
        self._validate()

    @staticmethod
    def of(recording):
        return Graph(recording.to_dict())

    @staticmethod
    def record(model, *args, **kwargs):
        return Graph.of(fusescope.record(model, args, kwargs))

    @staticmethod
    def export(source, *options, status=0):
        with tempfile.TemporaryDirectory() as folder:
            done = run("export", source, "-o", path := Path(folder, "graph.json"), *options, status=status)
            graph = Graph(json.loads(path.read_text()))
        graph.stderr = done.stderr
        return graph

    def _validate(self):
        assert [node["id"] for node in self.nodes] == list(range(len(self.nodes)))
        assert all(edge["from"] < edge["to"] for edge in self.edges), "a cycle is possible"
        for node in self.nodes:
            parent = None if node["parent"] is None else self.nodes[node["parent"]]
            assert node["depth"] == (0 if parent is None else parent["depth"] + 1)
            assert parent is None or parent["kind"] == "layer"

    @property
    def op_names(self):
        return [op["name"].removeprefix("aten::") for op in self.ops]

    @property
    def calls(self):
        return [layer["name"] for layer in self.layers if layer["via"] == "call"]

    def op(self, name, index=0):
        return [op for op in self.ops if op["name"] in (name, f"aten::{name}")][index]

    def path_of(self, node):
        """The layers around a node, outermost first, without the root."""
        layers = []
        while node["parent"] is not None:
            node = self.nodes[node["parent"]]
            layers.insert(0, node["name"])
        return layers[1:]

    def reached_from(self, start, kinds=("data", "write", "escape")):
        seen, pending = {start}, [start]
        while pending:
            for edge in self.after[pending.pop()]:
                if edge["kind"] in kinds and edge["to"] not in seen:
                    seen.add(edge["to"])
                    pending.append(edge["to"])
        return seen

    def dependences(self):
        """For each output, the positions of the inputs that have a path to it."""
        reached = [self.reached_from(start) for start in self.inputs]
        return [[i for i, nodes in enumerate(reached) if output in nodes] for output in self.outputs]

    def edges_of(self, kind):
        return [(edge["from"], edge["to"]) for edge in self.edges if edge["kind"] == kind]

    def field(self, ids, name):
        return [self.nodes[each][name] for each in ids]
