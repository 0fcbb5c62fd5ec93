"""Every true dependence has a path, and independent branches have none."""

import collections
import copy
import ctypes
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from support import Body, Graph
from torch import nn

import fusescope


def trace(body, count=2, shape=(4, 4), **attributes):
    return Graph.record(Body(body, **attributes), *(torch.randn(shape) for _ in range(count)))


def slice_assignment(m, a, b):
    y = a * 2
    y[1] = b[0]
    return y


def through_data(m, a, b):
    y = a * 2
    y.data.add_(b)
    return y.sin()


def data_swapped(m, a, b):
    y = torch.zeros(4, 4)
    y.data = a + b
    return y * 2


def into_out(m, a, b):
    y = torch.empty(2, 4, 4)
    torch.exp(a, out=y[0])
    torch.exp(b, out=y[1])
    return y.sum()


def for_each(m, a, b):
    y = a.clone()
    torch._foreach_add_([y], [b])
    return y


def view_taken_after_the_write(m, a, b):
    y = a.clone()
    y[:2].mul_(b[:2])
    return y.t()[0].reshape(2, 2)


def reaching_outside_a_view(m, a, b):
    y = a.clone()
    row = y[0]
    y[3].copy_(b[0])
    row.add_(1)
    return row.as_strided((16,), (1,)).sum()


def into_a_buffer(m, a, b):
    m.state[0].copy_(b[0])
    return a @ m.state


def into_an_input(m, a, b):
    a.view(-1).add_(b.view(-1))
    return a


def through_numpy_memory(m, a, b):
    y = a.clone()
    y.numpy()[0] = b.numpy()[0]
    return y.exp()


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return Wrapper(op(*(each.inner for each in args)))


BOTH_MATTER = [
    slice_assignment,
    through_data,
    data_swapped,
    into_out,
    for_each,
    view_taken_after_the_write,
    reaching_outside_a_view,
    into_a_buffer,
    into_an_input,
    through_numpy_memory,
    lambda m, a, b: a * b.sum().item(),
    lambda m, a, b: a + (float(b.max()) * 2 + 1),
    lambda m, a, b: a[: 1 + int(b.argmax()) % 3],
    lambda m, a, b: a + torch.tensor(b.tolist()),
    lambda m, a, b: torch.tensor([a.sum(), b.sum()]),
    lambda m, a, b: a + torch.as_tensor(np.cos(np.asarray(b))),
    lambda m, a, b: a + torch.frombuffer(bytearray(b.numpy().tobytes()), dtype=torch.float32).view(4, 4),
    lambda m, a, b: a + nn.Parameter(b * 2),
    lambda m, a, b: a + torch.from_dlpack(b * 2),
    lambda m, a, b: a.sin() if b.sum() > 0 else a.cos(),
    lambda m, a, b: a.sin() if b.sum().item() > 0 else a.cos(),
    lambda m, a, b: [torch.sin, torch.cos][(b.sum() > 0).long()](a),
    lambda m, a, b: torch.autograd.grad((x := a.requires_grad_()).tanh(), x, b)[0],
    lambda m, a, b: (Wrapper(a * 2) + Wrapper(b)).inner,
    lambda m, a, b: copy.deepcopy(a + b),
    lambda m, a, b: torch.vmap(torch.dot)(a, b),
    lambda m, a, b: torch.vmap(torch.vmap(lambda x, y: x * y, in_dims=(0, None)))(a, b),
    lambda m, a, b: torch.func.grad(lambda x: (x * b).sin().sum())(a),
    lambda m, a, b: torch.func.functionalize(lambda x, y: (x * 2).add_(y))(a, b),
    lambda m, a, b: torch.complex(a, b).conj().resolve_conj().abs(),
    lambda m, a, b: torch.quantize_per_tensor(a + b, 0.1, 0, torch.qint8).relu().dequantize(),
    lambda m, a, b: torch.nested.as_nested_tensor([a, b[:2]]).relu().to_padded_tensor(0),
    lambda m, a, b: torch.nested.nested_tensor([a, b[:2]], layout=torch.jagged).relu().values(),
    lambda m, a, b: a.to_sparse_csr() @ b,
    lambda m, a, b: (a.to_mkldnn() + b.to_mkldnn()).to_dense(),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("body", BOTH_MATTER)
def test_both_inputs_reach_the_output(body):
    graph = trace(body, state=torch.zeros(4, 4))
    assert (graph.dependences(), graph.data["notes"]) == ([[0, 1]], [])


def test_a_branch_reaches_every_later_output():
    def body(m, a, b):
        early = a.exp()
        return (early, a.sin(), a.cos()) if b.sum() > 0 else (early, a.cos(), a.sin())

    assert trace(body).dependences() == [[0], [0, 1], [0, 1]]


def test_a_numpy_array_is_an_input_and_is_left_alone():
    array = np.array([-1.0, 2.0], dtype=np.float32)
    graph = Graph.record(Body(lambda m, x: torch.from_numpy(x).relu_() + torch.tensor(x * 2)), array)
    assert (graph.field(graph.inputs, "shape"), graph.dependences(), list(array)) == ([[2]], [[0]], [-1, 2])


@pytest.mark.filterwarnings("ignore:No path")
def test_an_input_whose_path_is_lost_is_reported():
    [note] = trace(lambda m, x: pickle.loads(pickle.dumps(x * 2)) + 1, 1).data["notes"]
    assert "No path leads to an output from: input" in note


def separate_rows(m, a, b):
    y = torch.zeros(2, 4, 4)
    y[0], y[1] = a, b
    return y[0].sin(), y[1].sin()


def separate_columns(m, a, b):
    y = torch.zeros(4, 4, 2)
    y[..., 0], y[..., 1] = a, b
    return y[..., 0].sin(), y[..., 1].sin()


def read_before_the_write(m, a, b):
    y = a.clone()
    early = y.sin()
    y.view(-1).mul_(b.view(-1))
    return early, b.cos()


def freed_addresses(m, a, b):
    for _ in range(5000):
        a, b = a + 1, b + 1
    return a, b


def logged(m, a, b):
    m.last = a.sum().item()
    return a.relu(), b.relu()


@pytest.mark.parametrize("body", [separate_rows, separate_columns, read_before_the_write, freed_addresses, logged])
def test_independent_branches_stay_apart(body):
    assert trace(body).dependences() == [[0], [1]]


def test_inputs_that_share_memory_are_two_inputs():
    a, b = torch.randn(2, 4).unbind()
    assert Graph.record(Body(lambda m, a, b: (a.sin(), b.sin())), a, b).dependences() == [[0], [1]]


@pytest.mark.parametrize("longest", [3, 12, 3000])
def test_a_tensor_keeps_its_node_however_long_it_lives(longest):
    """Each op reads an earlier result at random, and replaces one. So addresses are reused all the time."""
    steps = np.random.default_rng(0).integers(longest, size=(9000, 2)).tolist()

    def body(_, x):
        held = [x] * longest
        for read, replaced in steps:
            held[replaced] = held[read].data.sin() if read % 2 else held[read].sin()
        return held[0]

    graph = Graph.record(Body(body), torch.ones(2))
    nodes, expected = graph.inputs * longest, []
    for op, (read, replaced) in zip(graph.ops, steps, strict=True):
        expected.append((nodes[read], op["id"]))
        [result] = graph.after[op["id"]]
        nodes[replaced] = result["to"]
    assert [edge for edge in graph.edges_of("data") if graph.nodes[edge[1]]["kind"] == "op"] == expected


def test_the_data_of_an_unread_parameter_is_that_parameter_in_a_layer_that_is_met_later_too():
    late = Body(lambda self, x: x * self.scale.data, scale=nn.Parameter(torch.ones(2)))
    model = Body(lambda self, x: late(x * self.weight.data), weight=nn.Parameter(torch.ones(2)))
    assert [each["name"] for each in Graph.record(model, torch.ones(2)).params] == ["weight", "<Body>.scale"]


def test_a_number_is_linked_to_where_it_comes_back():
    def body(m, a, b):
        scale = b.sum().item()
        return (a + 1).relu() * scale

    graph = trace(body)
    assert (graph.op("item")["id"], graph.op("mul")["id"]) in graph.edges_of("escape")
    assert graph.op("item")["escape"]


def test_only_a_branch_on_an_input_is_marked():
    def body(m, x):
        x = x.sin() if torch.arange(3).sum() > 0 else x
        return x.cos() if x.sum() > -100 else x

    graph = trace(body, 1)
    assert [op["branch"] for op in graph.ops if op["name"] == "aten::is_nonzero"] == [False, True]


def test_a_tensor_written_out_is_one_literal():
    graph = trace(lambda m, x: x + torch.tensor([1.0, 2.0, 3.0, 4.0]), 1)
    assert graph.op_names == ["add"]
    assert graph.nodes[graph.op("add")["arguments"]["other"]["node"]]["origin"] == "literal"


def test_arguments_go_by_their_schema_names():
    graph = trace(lambda m, x: (x * 2.5).sum([0, 1], dtype=torch.float64), 1)
    assert graph.op("mul")["arguments"]["other"] == 2.5
    assert graph.op("sum")["arguments"] | {"self": 0} == {
        "self": 0,
        "dim": [0, 1],
        "keepdim": False,
        "dtype": "float64",
    }


@dataclasses.dataclass(slots=True)
class Slotted:
    value: torch.Tensor


def test_inputs_and_outputs_are_found_in_any_nesting():
    class Model(nn.Module):
        def forward(self, pair, absent=None, *, extra):
            return collections.UserDict(top=pair.left.max(0), both=collections.deque([pair.right.value + extra[3]]))

    pair = collections.namedtuple("Pair", "left right")(torch.randn(2), Slotted(torch.randn(2)))
    extra = {3: torch.randn(2)}
    extra["itself"] = extra
    graph = Graph.record(Model(), pair, None, extra=extra)
    assert graph.data["input_names"] == ["pair.left", "pair.right.value", "extra[3]"]
    assert graph.data["output_names"] == ["top.values", "top.indices", "both[0]"]
    assert graph.dependences() == [[0], [0], [1, 2]]


def test_nested_tensors_have_no_size_where_their_parts_differ():
    nested = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.jagged)
    graph = Graph.record(nn.Linear(4, 5), nested)
    assert graph.field(graph.inputs + graph.outputs, "shape") == [[2, None, 4], [2, None, 5]]
    assert graph.dependences() == [[0]]


def test_a_kernel_that_the_dispatcher_does_not_see_is_reported():
    def body(m, x):
        y = torch.empty(4, 4)
        ctypes.memmove(y.data_ptr(), x.data_ptr(), y.nbytes)
        return y.t().sin()

    [note] = trace(body, 1).data["notes"]
    assert "empty at test_data_flow.py" in note
    assert trace(into_out).data["notes"] == []


def order_of(graph):
    return [tuple(graph.field(edge, "name") + graph.field(edge, "call")) for edge in graph.edges_of("order")]


def test_random_ops_are_ordered_and_inactive_dropout_is_not():
    graph = trace(lambda m, x: torch.dropout(torch.dropout(x, 0.5, True), 0.5, False) + torch.rand(4), 1)
    assert order_of(graph) == [("aten::dropout", "aten::rand", 0, 0)]


def test_running_statistics_link_each_invocation_to_the_last():
    norms = {"one": nn.BatchNorm1d(4), "other": nn.BatchNorm1d(4)}
    graph = trace(lambda m, a, b: (m.one(a), m.other(a), m.one(b)), **norms)
    assert order_of(graph) == [("aten::add_", "aten::add_", 0, 1), ("aten::batch_norm", "aten::batch_norm", 0, 1)]


def test_statistics_carry_one_input_to_a_later_call():
    graph = trace(lambda m, a, b: (m.norm(a), m.norm.eval()(b)), norm=nn.BatchNorm1d(4))
    assert graph.dependences() == [[0], [0, 1]]


def test_an_observer_is_stateful_even_in_eval_mode():
    quantizer = torch.ao.quantization.FusedMovingAvgObsFakeQuantize().eval()
    graph = trace(lambda m, a, b: m.quantizer(a) + m.quantizer(b), quantizer=quantizer)
    assert order_of(graph) == [("aten::fused_moving_avg_obs_fake_quant",) * 2 + (0, 1)]


def test_a_cache_written_in_place_is_ordered():
    def body(m, a, b):
        m.cache[0], m.cache[1] = a, b
        return m.cache.sum()

    graph = trace(body, cache=torch.zeros(2, 4, 4))
    assert order_of(graph) == [("aten::copy_", "aten::copy_", 0, 1)]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_graph_is_the_same_in_every_grad_mode(mode):
    with mode():
        graph = Graph.of(fusescope.record(Body(through_data), (torch.randn(4), torch.randn(4))))
    assert (graph.op_names, graph.dependences()) == (["mul", "add_", "sin"], [[0, 1]])
