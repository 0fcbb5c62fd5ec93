"""The models of cases/recording.py, each against what its docstring requires."""

import copy
import math
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import torch
from cases.recording import CASES
from support import Graph

import fusescope


def graph_of(name):
    return Graph.of(fusescope.record(*CASES[name]()))


def test_list_of_dicts_input():
    graph = graph_of("list_of_dicts_input")
    assert graph.field(graph.inputs, "name") == ["orders[0].goods", "orders[1].goods"]
    assert graph.dependences() == [[0, 1]]
    assert [layer["call"] for layer in graph.layers if layer["name"] == "price"] == [0, 1]


def test_dataclass_in_and_out():
    graph = graph_of("dataclass_in_and_out")
    assert graph.field(graph.inputs + graph.outputs, "name") == ["reading.level", "reading.noise", "level"]
    assert graph.dependences() == [[0, 1]]


def test_nested_dict_output():
    graph = graph_of("nested_dict_output")
    assert graph.field(graph.outputs, "dtype") == ["float32", "int64", "float32"]
    assert graph.dependences() == [[0], [0], [0]]


def test_integer_and_bool_inputs():
    graph = graph_of("integer_and_bool_inputs")
    assert graph.field(graph.inputs, "dtype") == ["int64", "bool"]
    assert graph.dependences() == [[0, 1]]


def test_write_through_view():
    graph = graph_of("write_through_view")
    assert graph.dependences() == [[0, 1]]
    assert graph.edges_of("write") == [(graph.op("add_")["id"], graph.op("exp")["id"])]


def test_passthrough_and_inplace():
    graph = graph_of("passthrough_and_inplace")
    assert graph.calls == ["", "lin", "skip", "clip", "skip"]
    assert [graph.path_of(op) for op in graph.ops] == [["lin"], ["clip"]]
    assert graph.outputs[0] == graph.outputs[1]
    assert graph.outputs[2] == graph.inputs[0]


def test_numpy_round_trip():
    graph = graph_of("numpy_round_trip")
    assert graph.calls == ["", "before", "after"]
    [(leaves, returns)] = graph.edges_of("escape")
    assert graph.nodes[leaves]["escape"]
    assert graph.op("linear", 1)["arguments"]["input"] == {"node": returns}
    assert graph.outputs[0] in graph.reached_from(graph.op("linear", 0)["id"])


def test_shared_layer_many_parents():
    graph = graph_of("shared_layer_many_parents")
    calls = [layer for layer in graph.layers if layer["type"] == "Tanh"]
    assert [(layer["call"], graph.path_of(layer)) for layer in calls] == [(0, ["0"]), (1, ["1"]), (2, ["2"])]


def test_tied_and_bare_parameters():
    graph = graph_of("tied_and_bare_parameters")
    weight, volume = graph.params
    assert math.prod(weight["shape"]) + math.prod(volume["shape"]) == 20
    assert [graph.path_of(graph.nodes[edge["to"]]) for edge in graph.after[weight["id"]]] == [["first"], ["second"]]
    assert (volume["name"], graph.nodes[volume["parent"]]["name"]) == ("volume", "")
    assert graph.op("mul")["arguments"]["other"] == {"node": volume["id"]}
    assert graph.outputs[1] == volume["id"]


def test_direct_forward_call():
    graph = graph_of("direct_forward_call")
    assert [graph.path_of(op) for op in graph.ops] == [["entry"], ["codec", "codec.inner"], ["codec"]]
    assert [layer["via"] for layer in graph.layers] == ["call", "method", "method", "call"]


def test_lazy_layers():
    graph = graph_of("lazy_layers")
    assert [param["shape"] for param in graph.params if param["name"].endswith("weight")] == [[3, 2, 2], [2, 12]]
    assert graph.op_names == ["conv1d", "flatten", "linear"]


def test_training_state_untouched():
    model, args, _ = CASES["training_state_untouched"]()
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    graph = Graph.record(model, *args)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [module.training for module in model.modules()] == [True, True, True, True, False]
    assert [layer["training"] for layer in graph.layers] == [True, True, True, True, False]
    assert graph.op("dropout")["random"]


def test_custom_function_and_checkpoint():
    graph = graph_of("custom_function_and_checkpoint")
    assert graph.calls.count("body") == 2
    on_path = graph.reached_from(graph.inputs[0], ["data"])
    expected = ["linear", "div", "round", "mul", "linear", "gelu", "linear", "gelu"]
    assert [name for name, op in zip(graph.op_names, graph.ops, strict=True) if op["id"] in on_path] == expected
    assert graph.outputs[0] in on_path


def test_compile_wrapped():
    graph = graph_of("compile_wrapped")
    assert graph.op_names == ["linear", "relu", "linear"]
    assert graph.calls == ["", "0", "1", "2"]


def test_torchscript_child():
    graph = graph_of("torchscript_child")
    assert graph.op_names == ["linear", "relu", "linear", "tanh"]
    assert [graph.path_of(op) for op in graph.ops] == [["0", "0.0"], ["0"], ["0", "0.2"], ["1"]]
    assert graph.dependences() == [[0]]


def test_tensor_subclass_input():
    graph = graph_of("tensor_subclass_input")
    assert [name for name in graph.op_names if name != "alias"] == ["mul", "linear"]
    assert graph.dependences() == [[0]]


def test_sparse_input():
    graph = graph_of("sparse_input")
    assert graph.field(graph.inputs, "layout") == ["sparse_coo", "strided"]
    assert graph.dependences() == [[0, 1]]


def test_autocast_and_complex():
    graph = graph_of("autocast_and_complex")
    on_path = sorted(graph.reached_from(graph.inputs[0], ["data"]))
    dtypes = [graph.nodes[each]["dtype"] for each in on_path if graph.nodes[each]["kind"] == "tensor"]
    assert dtypes == ["float32", "bfloat16", "float32", "complex64", "float32"]
    assert {param["dtype"] for param in graph.params} == {"float32"}


@pytest.mark.parametrize("through_dot", [False, True])
def test_awkward_names(through_dot):
    model, args, _ = CASES["awkward_names"]()
    recording = fusescope.record(model, args)
    recording.export("names.dot" if through_dot else "names.svg", depth="all", fold=False)
    if through_dot:
        subprocess.run(["dot", "-Tsvg", "names.dot", "-o", "names.svg"], check=True)
    shown = [text.text for text in ET.fromstring(Path("names.svg").read_text()).findall(".//{*}text")]
    for name in [*dict(model.named_children()), "Pair<T&U>"]:
        assert any(name in text.split(" · ") for text in shown), name


def test_long_unrolled_loop():
    graph = graph_of("long_unrolled_loop")
    assert [layer["call"] for layer in graph.layers[1:]] == list(range(600))
    assert len(graph.reached_from(graph.inputs[0])) == 1 + 600 * 4
