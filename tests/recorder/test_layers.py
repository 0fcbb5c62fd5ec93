"""Ops land in the right layer, however the layer was reached."""

import concurrent.futures
import inspect
import json
import subprocess
import sys
import threading
import types
import weakref
from pathlib import Path

import pytest
import torch
from support import Body, Graph, hooked_calls, script
from torch import nn
from torch.nn.utils import parametrizations, prune

import fusescope

X = torch.randn(2, 4)


def places(graph):
    return [(name, "/".join(graph.path_of(op))) for name, op in zip(graph.op_names, graph.ops, strict=True)]


def test_a_recursive_layer_nests_in_itself():
    graph = Graph.record(Body(lambda m, x, n: m(x.sin(), n - 1) if n else x), X, 3)
    assert [(layer["call"], layer["depth"]) for layer in graph.layers] == [(0, 0), (1, 1), (2, 2), (3, 3)]


def test_unregistered_layers_and_tensors_get_names():
    model = Body(lambda m, x: nn.Tanh()(m.helpers[0](x) * m.scale), helpers=[nn.Linear(4, 4)], scale=torch.ones(4))
    graph = Graph.record(model, X)
    assert places(graph) == [("linear", "helpers[0]"), ("mul", ""), ("tanh", "<Tanh>")]
    assert [param["name"] for param in graph.params] == ["helpers[0].weight", "helpers[0].bias"]
    scale = graph.nodes[graph.op("mul")["arguments"]["other"]["node"]]
    assert (scale["kind"], scale["name"], scale["origin"]) == ("tensor", "scale", "held")


def test_a_parameter_belongs_to_its_owners_first_call_or_its_first_reader():
    model = Body(
        lambda m, x: m.late(x @ m.late.weight) @ m.idle.weight.data, late=nn.Linear(4, 4), idle=nn.Linear(4, 4)
    )
    graph = Graph.record(model, X)
    assert {param["name"]: graph.path_of(param) for param in graph.params} == {
        "late.weight": ["late"],
        "late.bias": ["late"],
        "idle.weight": [],
    }


def test_layers_that_never_ran_are_listed():
    blocks = nn.ModuleList([nn.ReLU(), nn.Tanh()])
    graph = Graph.record(Body(lambda m, x: m.blocks[0](x), blocks=blocks, spare=nn.Linear(1, 1)), X)
    assert graph.data["unused_layers"] == [{"name": "blocks.1", "type": "Tanh"}, {"name": "spare", "type": "Linear"}]


@pytest.mark.parametrize(
    "compute", [parametrizations.weight_norm, lambda layer: prune.l1_unstructured(layer, "weight", 0.5)]
)
def test_a_computed_weight_is_computed_inside_its_layer(compute):
    model = nn.Sequential(compute(nn.Linear(4, 4)))
    graph = Graph.record(model, X)
    assert all(graph.path_of(op)[0] == "0" for op in graph.ops)
    learned = [param for param in graph.params if not param["buffer"]]
    assert {param["name"] for param in learned} == set(dict(model.named_parameters()))
    assert all(graph.outputs[0] in graph.reached_from(param["id"]) for param in learned)


def test_a_layers_own_hooks_run_inside_it():
    model = nn.Sequential(nn.ReLU())
    model[0].register_forward_pre_hook(lambda _, args: args[0].sin())
    model[0].register_forward_hook(lambda _, args, result: result.cos())
    assert places(Graph.record(model, X)) == [("sin", "0"), ("relu", "0"), ("cos", "0")]


def test_direct_calls_from_one_line_are_separate_calls():
    def body(m, x):
        for _ in range(3):
            x = m.step.forward(x)
        return x

    graph = Graph.record(Body(body, step=nn.Linear(4, 4)), X)
    assert [(layer["via"], layer["call"]) for layer in graph.layers[1:]] == [("method", call) for call in range(3)]


def passed_on(method):
    def wrapper(self, x):
        return method(self, x)

    return wrapper


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def step(self, x):
        return self.inner(x).sin()

    def encode(self, x):
        return self.step(x)

    def decode(self, x):
        return self.step(x)

    def forward(self, x):
        return self.step(x)


class Decorated(Codec):
    @passed_on
    @torch.no_grad()
    def decode(self, x):
        return self.step(x)


class RoundTrip(nn.Module):
    def __init__(self, codec):
        super().__init__()
        self.codec = codec

    def forward(self, x):
        return self.codec(self.codec.forward(self.codec.decode(self.codec.encode(x))))


@pytest.mark.parametrize(
    "build", [lambda: RoundTrip(Codec()), lambda: RoundTrip(Decorated()), lambda: torch.jit.script(RoundTrip(Codec()))]
)
def test_a_method_is_named_as_its_caller_wrote_it(build):
    graph = Graph.record(build(), X)
    methods = [layer.get("method") for layer in graph.layers if layer["name"] == "codec"]
    assert methods == ["encode", "decode", None, None]


def test_two_methods_with_the_same_ops_are_drawn_apart():
    recording = fusescope.record(RoundTrip(Codec()), X)
    for drawn in (recording.to_svg(depth=1), recording.to_html()):
        assert "Codec.encode()" in drawn
        assert "Codec.decode()" in drawn


def test_an_overridden_call_is_one_layer():
    class Wrapped(nn.Linear):
        def __call__(self, x):
            return super().__call__(x)

    assert [layer["via"] for layer in Graph.record(nn.Sequential(Wrapped(4, 4)), X).layers] == ["call", "call"]


def test_a_bound_method_can_be_recorded():
    graph = Graph.record(nn.Sequential(nn.Linear(4, 4)).forward, X)
    assert [(layer["name"], layer["via"]) for layer in graph.layers] == [("", "method"), ("0", "call")]


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda model: nn.Sequential(torch.compile(model, backend="eager"))])
def test_wrappers_show_what_is_inside(wrap):
    graph = Graph.record(wrap(nn.Sequential(nn.Linear(4, 4), nn.ReLU())), X)
    assert (graph.op_names, graph.dependences()) == (["linear", "relu"], [[0]])


def test_a_module_compiled_in_place_runs_eagerly():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    model.compile()
    assert Graph.record(model, X).calls == ["", "0", "1"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def compiled_forward(module):
    module.forward = torch.compile(module.forward, backend="eager")


def compiled_class(module):
    forward = torch.compile(nn.Linear.forward, backend="eager")
    module.__class__ = type("Compiled", (nn.Linear,), {"forward": forward})


@pytest.mark.parametrize("change", [None, lambda each: each.compile(backend="eager"), compiled_forward, compiled_class])
def test_one_compiled_layer_among_many_of_its_kind_is_noted(change):
    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(5)))
    if change:
        change(model[2])
    graph = Graph.record(model, X)
    assert graph.calls == ["", *"01234"]
    assert ["recorded eagerly" in note for note in graph.data["notes"]] == [True] * bool(change)


def test_a_compiled_class_is_noted_although_its_last_layer_has_a_forward_of_its_own():
    model = nn.Sequential(first := nn.Linear(4, 4), last := nn.Linear(4, 4))
    compiled_class(first)
    last.__class__, last.forward = type(first), torch.relu
    assert "recorded eagerly" in Graph.record(model, X).data["notes"][0]


@pytest.mark.parametrize("call", ["torch.compile(lambda x: m[0](x))(x)", "checkpoint(m[0], x, use_reentrant=False)"])
def test_a_pass_that_first_loads_the_compiler_has_only_its_own_ops(call):
    program = script(f"""
        import sys, fusescope
        from torch.utils.checkpoint import checkpoint

        class Net(nn.Sequential):
            def forward(m, x):
                assert "torch._dynamo" not in sys.modules
                return m[1]({call})

        finders = list(sys.meta_path)
        fusescope.record(Net(nn.Linear(4, 4), nn.Tanh()), torch.ones(2, 4)).export("net.json")
        assert sys.meta_path == finders
        assert torch._dynamo.utils.unpatched_nn_module_call_impl is nn.Module._call_impl
        assert torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")(torch.zeros(())) == 1
    """)
    subprocess.run([sys.executable, program], check=True)
    graph = Graph(json.loads(Path("net.json").read_text()))
    assert [each for each in places(graph) if each[0] != "empty"] == [("linear", "0"), ("tanh", "1")]


@pytest.mark.parametrize("variables", range(24))
def test_a_finalizer_that_runs_as_a_call_ends_has_its_own_line(variables):
    """With the right number of variables, its frame gets the address that the call's had."""
    names = {"torch": torch}
    source = f"class Late:\n def __del__(self):\n  {''.join(f'v{i} = ' for i in range(variables))}torch.ones(1)"
    exec(compile(source, "late.py", "exec"), names)
    layer = Body(lambda _, x, late: x + 1)
    layer.register_forward_pre_hook(lambda _, args: (*args, names["Late"]()))
    assert Graph.record(nn.Sequential(layer), X).op("ones")["source"] == "late.py:3"


def test_methods_are_still_followed_after_a_layer_has_failed():
    def body(self, x):
        with pytest.raises(ZeroDivisionError):
            self.failing(x.sin())
        return self.inner.forward(nn.Module._call_impl(self.inner, x.cos())).tan()

    model = Body(body, failing=Body(lambda _, x: (x.exp(), 1 / 0)), inner=nn.Tanh())
    assert places(Graph.record(model, X)) == [
        *[("sin", ""), ("exp", "failing"), ("cos", "")],
        *[("tanh", "inner"), ("tanh", "inner"), ("tan", "")],
    ]


def test_a_scripted_model_has_exact_layers():
    model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.ReLU(), nn.Tanh()))
    with hooked_calls(model) as calls:
        model(X)
    assert Graph.record(torch.jit.script(model), X).calls == calls


def test_a_custom_op_is_one_op_and_its_writes_count():
    @torch.library.custom_op("fusescope_test::accumulate", mutates_args=["total"])
    def accumulate(total: torch.Tensor, x: torch.Tensor) -> None:
        total.add_(x.sin())

    def body(m, x):
        accumulate(total := torch.zeros(2, 4), x)
        return total * 2

    graph = Graph.record(Body(body), X)
    assert (graph.op_names, graph.dependences()) == (["zeros", "fusescope_test::accumulate", "mul"], [[0]])


def test_the_models_threads_are_followed():
    def body(m, x):
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            parts = [pool.submit(m.left, x), pool.submit(m.right, x), pool.submit(torch.sin, x)]
        return torch.cat([part.result() for part in parts])

    graph = Graph.record(Body(body, left=nn.Linear(4, 4), right=nn.Linear(4, 4)), X)
    assert sorted(places(graph)) == [("cat", ""), ("linear", "left"), ("linear", "right"), ("sin", "")]
    assert all(op["id"] in graph.reached_from(graph.inputs[0]) for op in graph.ops)


def test_a_thread_that_does_other_work_is_left_out():
    def body(m, x):
        thread = threading.Thread(target=lambda: nn.Linear(3, 3)(torch.ones(3)))
        thread.start()
        thread.join()
        return x.sin()

    graph = Graph.record(Body(body), X)
    assert (graph.op_names, graph.calls) == (["sin"], [""])


def test_an_op_keeps_the_innermost_line_outside_torch():
    def body(m, x):
        x = m.inner(x)
        return nn.functional.gelu(x)

    first = inspect.getsourcelines(body)[1]
    graph = Graph.record(Body(body, inner=nn.Sequential(nn.Linear(4, 4))), X)
    assert [op["source"] for op in graph.ops] == [f"test_layers.py:{first + 1}", f"test_layers.py:{first + 2}"]


def test_the_fast_path_is_recorded_unless_it_is_switched_off():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with torch.no_grad():
        fast, slow = (Graph.of(fusescope.record(layer, torch.randn(1, 3, 8), fast_path=on)) for on in (True, False))
    assert fast.op_names == ["_transformer_encoder_layer_fwd"]
    assert "scaled_dot_product_attention" in slow.op_names
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_tensor_under_an_objects_key_has_the_same_name_in_every_run():
    table = {object(): torch.ones(1), (2, "a"): torch.ones(1)}
    graph = Graph.record(Body(lambda m, x: x + sum(m.table.values()), table=table), torch.ones(1))
    assert {"table[0]", "table[(2, 'a')]"} <= {node["name"] for node in graph.data["nodes"]}


def test_a_threads_layer_is_not_put_inside_the_one_that_the_main_thread_is_in():
    begun, done = threading.Event(), threading.Event()

    def wait(m, x):
        begun.set()
        done.wait()
        return x.sin()

    def body(m, x):
        thread = threading.Thread(target=lambda: (begun.wait(), m.left(x), done.set()))
        thread.start()
        result = m.right(x)
        thread.join()
        return result

    graph = Graph.record(Body(body, left=nn.Linear(4, 4), right=Body(wait)), X)
    assert graph.path_of(graph.op("linear")) == ["left"]


class Hooking(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.drop = nn.Linear(4, 4), nn.Dropout()
        self.inner.register_forward_hook(self.keep)
        self.inner.register_forward_pre_hook(self.prepare)

    def prepare(self, module, inputs):
        return inputs[0].sin()

    def keep(self, module, inputs, result):
        self.kept = result.detach()

    def forward(self, x):
        return self.drop.forward(self.inner(x))


def test_a_hook_that_is_a_method_of_the_model_is_no_second_call_of_it():
    graph = Graph.record(Hooking(), X)
    assert [graph.path_of(graph.op(name)) for name in ("sin", "detach")] == [["inner"], ["inner"]]


def test_a_layer_that_is_entered_by_a_method_has_the_mode_of_that_moment():
    with fusescope.Recorder(model := Hooking()) as recorder:
        model.eval()(X)
    assert [layer["training"] for layer in Graph.of(recorder.recording).layers] == [False] * 3


@pytest.mark.parametrize("is_alive", [True, False])
def test_a_weak_proxy_of_a_module_is_no_part_of_the_model(is_alive):
    other = nn.Linear(9, 9)
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval()
    model.trainer = types.SimpleNamespace(own=weakref.proxy(model), other=weakref.proxy(other))
    vars(model)["other"] = weakref.proxy(other)
    if not is_alive:
        del other
    total = fusescope.record(model, X).summary()["total"]
    assert (total["parameters"], total["unread_parameters"]) == (4 * 4 + 4, 0)
    torch.testing.assert_close(fusescope.fuse(model, X)[0](X), model(X))


def test_moving_a_watched_model_is_no_call_of_it():
    with fusescope.Recorder(model := nn.Sequential(nn.Linear(4, 4), nn.ReLU())) as recorder:
        model.to("cpu").float().cpu()(X)
        model.double()
    graph = Graph.of(recorder.recording)
    assert (graph.calls, graph.op_names) == (["", "0", "1"], ["linear", "relu", "to", "to"])


def test_the_finder_of_imports_does_nothing_after_the_pass_wherever_it_was_copied_to():
    program = script("""
        import sys, fusescope

        before = list(sys.meta_path)
        with fusescope.Recorder(nn.ReLU()):
            during, sys.meta_path = list(sys.meta_path), list(before)
        sys.meta_path = during
        assert torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")(torch.zeros(())) == 1
    """)
    subprocess.run([sys.executable, program], check=True)


class Shared(types.SimpleNamespace):
    """Unlike its base, it can have weak references."""


def test_what_a_model_changes_through_a_weak_proxy_is_put_back_and_an_argument_behind_one_is_seen():
    def body(m, given):
        m.shared.count += 1
        m.owner.count += 1
        return given.x * 2

    shared, owner = Shared(count=0), Body(None, count=0)
    vars(model := Body(body)).update(shared=weakref.proxy(shared), owner=weakref.proxy(owner))
    graph = Graph.record(model, weakref.proxy(given := Shared(x=X)))
    assert (shared.count, owner.count, len(graph.inputs), given.x is X) == (0, 0, 1, True)


def test_a_model_or_a_child_behind_a_weak_proxy_has_its_layers():
    model = nn.Sequential(weakref.proxy(child := nn.Linear(4, 4)), nn.ReLU())
    graph = Graph.record(weakref.proxy(model), X)
    assert (graph.calls, len(graph.params)) == (["", "0", "1"], len(list(child.parameters())))


def test_a_weak_proxy_of_a_tensor_is_that_tensor():
    model = Body(lambda m, x: m.last.add(x), last=weakref.proxy(last := torch.ones(4)))
    assert "last" in [node["name"] for node in fusescope.record(model, X).to_dict()["nodes"]]
    assert last.tolist() == [1] * 4
