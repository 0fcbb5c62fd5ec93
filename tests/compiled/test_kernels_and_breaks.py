"""`compile=True` against torch's own account of what it compiled."""

import inspect
import runpy

import inductor
import pytest
import torch
import torchvision
import transformers
from support import CASES, Body, Graph
from torch import nn

import fusescope

COMPILING = runpy.run_path(str(CASES / "compiling.py"))
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield
    torch._dynamo.reset()


def compiled(model, *args, options=True, **kwargs):
    graph = Graph.of(fusescope.record(model, args, kwargs, compile=options))
    return graph, graph.data["compile"]


def names_in(graph, kernel):
    return [name.removeprefix("aten::") for name in graph.field(kernel["ops"], "name")]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def language_model(kind, **config):
    model = kind(
        kind.config_class(vocab_size=100, num_hidden_layers=2, num_attention_heads=2, hidden_size=32, **config)
    )
    return model.eval(), (torch.randint(100, (1, 8)),)


MODELS = {
    "resnet18": lambda: (torchvision.models.resnet18().eval(), (torch.randn(1, 3, 64, 64),)),
    "GPT-2": lambda: language_model(transformers.GPT2LMHeadModel),
    "Llama": lambda: language_model(transformers.LlamaForCausalLM, intermediate_size=64),
    "ViT": lambda: (torchvision.models.VisionTransformer(32, 16, 2, 2, 32, 64).eval(), (torch.randn(1, 3, 32, 32),)),
    "broken": COMPILING["broken"],
    "looping": COMPILING["looping"],
}


@pytest.mark.parametrize("name", MODELS)
def test_graphs_breaks_and_kernels_are_torchs_own(name):
    model, args = MODELS[name]()
    graph, found = compiled(model, *args)
    graphs, lines = inductor.explained(model, *args)
    assert found["errors"] == []
    assert len(found["graphs"]) == graphs
    # explain() lacks a break at which no graph ends.
    ours = [int(each["source"].rpartition(":")[2]) for each in found["breaks"]]
    assert len(set(ours)) == len(ours)
    assert (
        lines
        <= set(ours)
        <= lines | {line for line, each in zip(ours, found["breaks"], strict=True) if each["skips_function"]}
    )
    assert sorted(each["kind"] for each in found["kernels"]) == inductor.scheduled(model, *args)

    assert all(each["ops"] for each in found["kernels"])
    in_kernels = {op for each in found["kernels"] for op in each["ops"]}
    assert {op["id"] for op in graph.ops if op["compiled"] == "kernel"} == in_kernels
    assert {op["id"] for op in graph.ops if op["flops"]} <= in_kernels | set(found["outside"])
    assert all(each["time_ns"] > 0 and each["code"] for each in found["functions"])


def test_a_kernel_has_its_own_ops_and_no_others():
    model = Body(
        lambda m, x: (m.b(m.a(x).relu() * 2) + x).softmax(-1),
        a=nn.Conv2d(8, 8, 3, padding=1, bias=False),
        b=nn.Conv2d(8, 8, 1, bias=False),
    )
    graph, found = compiled(
        model.to(memory_format=torch.channels_last), torch.randn(1, 8, 8, 8).to(memory_format=torch.channels_last)
    )
    kernels = [(each["kind"], names_in(graph, each)) for each in found["kernels"]]
    assert kernels[:3] == [("library", ["conv2d"]), ("generated", ["relu", "mul"]), ("library", ["conv2d"])]
    assert {name for _, names in kernels[3:] for name in names} == {"add", "softmax"}
    code = found["functions"][found["kernels"][1]["function"]]["code"]
    assert 'extern "C"' in code


def test_a_kernel_that_reads_a_view_of_a_product_does_not_have_the_product():
    graph, found = compiled(nn.Sequential(nn.Linear(8, 16), nn.GELU()), torch.randn(2, 5, 8))
    assert [names_in(graph, each) for each in found["kernels"]] == [["linear"], ["gelu"]]


def test_a_copy_of_a_convolutions_weight_does_not_have_the_op_before_it():
    model = nn.Sequential(nn.Conv2d(3, 16, 3, bias=False), nn.ReLU(), nn.Conv2d(16, 16, 3, bias=False))
    graph, found = compiled(model, torch.randn(2, 3, 32, 32))
    assert [names_in(graph, each) for each in found["kernels"]].count(["relu"]) == 1
    assert all(len(each["ops"]) == 1 for each in found["kernels"])


def test_a_copy_that_repeats_the_keys_of_an_attention_is_in_its_kernel():
    def attend(_, x):
        keys = x.view(1, 2, 1, 8, 16).expand(1, 2, 2, 8, 16).reshape(1, 4, 8, 16)
        return nn.functional.scaled_dot_product_attention(x.view(1, 4, 4, 16), keys, keys)

    graph, found = compiled(Body(attend), torch.randn(16, 16))
    assert [names_in(graph, each) for each in found["kernels"]] == [["reshape"], ["scaled_dot_product_attention"]]


def test_the_ops_of_one_step_of_dynamos_go_to_their_own_kernels():
    attention = nn.MultiheadAttention(16, 2, batch_first=True)
    graph, found = compiled(
        Body(lambda m, x, y: m.attention(x, y, y), attention=attention), torch.randn(2, 4, 16), torch.randn(2, 5, 16)
    )
    libraries = [names_in(graph, each) for each in found["kernels"] if each["kind"] == "library"]
    assert sorted(libraries) == sorted([op] for op in graph.op_names if op in ("linear", "bmm"))


def test_an_op_that_is_recomputed_is_in_each_kernel_and_a_dead_one_is_removed():
    def body(m, x):
        x.cos()
        shared = x * 2
        return m.linear(m.linear(shared + 1) * shared)

    graph, found = compiled(Body(body, linear=nn.Linear(8, 8, bias=False)), torch.randn(4, 8))
    assert graph.op("cos")["compiled"] == "removed"
    assert sum(graph.op("mul")["id"] in each["ops"] for each in found["kernels"]) == 2


def test_a_break_in_a_child_is_told_once_after_its_op():
    model, args = COMPILING["broken"]()
    graph, found = compiled(model, *args)
    [broken] = found["breaks"]
    assert broken["source"] == f"compiling.py:{line_of(COMPILING['Gate'].forward, 'if hidden')}"
    assert broken["op"] == graph.op("gt")["id"]
    assert "branching" in broken["reason"]
    assert "torch.cond" in broken["hint"]
    assert found["outside"] == [graph.op("is_nonzero")["id"]]


def test_a_break_in_a_loop_leaves_its_function_outside_all_graphs():
    model, args = COMPILING["looping"]()
    graph, found = compiled(model, *args)
    assert [(each["op"], each["skips_function"]) for each in found["breaks"]] == [
        (graph.op("gt")["id"], True),
        (graph.op("sigmoid")["id"], True),
    ]
    assert {"sin", "sigmoid"} <= {name.removeprefix("aten::") for name in graph.field(found["outside"], "name")}
    assert {each["calls"] for each in found["kernels"]} == {3}


def test_a_break_in_a_childs_loop_is_after_its_op_and_not_at_the_call():
    inner, args = COMPILING["looping"]()
    graph, found = compiled(Body(lambda m, x: m.inner(x.exp()).tan(), inner=inner), *args, options={"backend": "eager"})
    assert graph.op("gt")["id"] in [each["op"] for each in found["breaks"]]


def test_a_break_under_sequential_is_after_its_op():
    model = nn.Sequential(nn.Linear(64, 64), COMPILING["Gate"](), nn.Linear(64, 2))
    graph, found = compiled(model, torch.randn(2, 64), options={"backend": "eager"})
    assert [(each["op"], each["skips_function"]) for each in found["breaks"]] == [(graph.op("gt")["id"], True)]


def test_a_reason_is_given_only_where_inductor_logged_one():
    model = Body(lambda m, x: m.linear(x.sum(0).exp() + x.sum(1, keepdim=True).cumsum(0)), linear=nn.Linear(64, 8))
    _, found = compiled(model, torch.randn(48, 64))
    kinds = {each["name"]: each["kind"] for each in found["kernels"]}
    assert any(each["logged"] for each in found["refusals"])
    for each in found["refusals"]:
        assert each["reason"].startswith(
            "Inductor: " + each["logged"] if each["logged"] else "Inductor logged no reason"
        )
        assert "test_kernels_and_breaks.py:" in each["reason"]
        assert "buf" not in each["reason"]
        assert set(each["kernels"]) <= set(kinds)


def test_a_compiled_model_keeps_its_options_and_a_dict_replaces_them():
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval(), torch.randn(1, 3, 8, 8)
    other = torch.compile(model, backend="eager")
    _, found = compiled(other, x)
    assert (found["options"], found["kernels"]) == ("backend='eager'", [])

    with torch._inductor.config.patch(freezing=True):
        graph, found = compiled(other, x, options={"dynamic": False})
    [library] = [each for each in found["kernels"] if each["kind"] == "library"]
    assert names_in(graph, library) == ["conv2d", "batch_norm", "relu"]
    assert "recorded eagerly" in fusescope.record(other, x).to_dict()["notes"][0]


def test_the_users_own_compiled_code_and_state_stay():
    seen = []

    def backend(module, _):
        seen.append(module)
        return module

    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), torch.randn(3, 4)
    own = torch.compile(model, backend=backend)
    own(x)

    def state():
        counters = {name: dict(each) for name, each in torch._dynamo.utils.counters.items() if each}
        return (
            counters,
            torch._inductor.config.get_config_copy(),
            model[1].running_mean.tolist(),
            torch.get_rng_state().tolist(),
            len(seen),
        )

    before = state()
    assert compiled(model, torch.randn(5, 4, generator=torch.Generator()))[1]["kernels"]
    assert state() == before
    own(x)
    assert len(seen) == 1
    assert len(torch._dynamo.explain(model)(x).graphs) == 1


def test_a_recompile_names_its_guard():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    with fusescope.Recorder(model, compile=True) as recorder:
        results = [model(torch.ones(size, 4)) for size in (2, 2, 3)]
    graph = Graph.of(recorder.recording)
    [again] = graph.data["compile"]["recompiles"]
    assert "size mismatch at index 0. expected 2, actual 3" in again["guard"]
    assert again["op"] == graph.op("linear", 2)["id"]
    assert [len(each["ops"]) for each in graph.data["compile"]["graphs"]] == [4, 2]
    assert torch.equal(results[2], model(torch.ones(3, 4)))


def test_an_error_of_inductors_is_at_its_op_and_the_recording_stays(monkeypatch):
    from torch._inductor import lowering

    def refuse(*_):
        raise NotImplementedError("no sines today")

    monkeypatch.setitem(lowering.lowerings, torch.ops.aten.sin.default, refuse)
    graph, found = compiled(lambda x: x.cos().sin().exp(), torch.ones(4))
    [error] = found["errors"]
    assert graph.data["complete"]
    assert (error["op"], "no sines today" in error["message"]) == (graph.op("sin")["id"], True)
    assert {op["compiled"] for op in graph.ops} == {"failed"}


def test_fullgraph_fails_at_the_break():
    model, args = COMPILING["broken"]()
    graph, found = compiled(model, *args, options={"fullgraph": True})
    assert [each["op"] for each in found["errors"]] == [graph.op("is_nonzero")["id"]]


def test_wrong_options_are_refused_before_anything_runs():
    with pytest.raises(fusescope.Error, match="Unrecognized mode=fastest"):
        fusescope.record(nn.ReLU(), torch.ones(1), compile={"mode": "fastest"})


def test_a_break_under_a_sequential_that_follows_a_graph_is_after_its_op():
    model = Body(lambda m, x: m.inner(x.exp()).tan(), inner=nn.Sequential(nn.ReLU(), COMPILING["Gate"]()))
    graph, found = compiled(model, torch.randn(2, 64), options={"backend": "eager"})
    assert [(each["op"], each["skips_function"]) for each in found["breaks"]] == [(graph.op("gt")["id"], True)]


def test_a_kernel_that_stands_for_no_op_claims_no_eager_time():
    table = fusescope.record(Body(lambda m, x: x + torch.rand_like(x)), torch.ones(4), compile=True).table()
    assert [line for line in table.splitlines() if "randint" in line and "eagerly" not in line]


def test_a_break_after_a_compiled_pre_hook_skips_no_function():
    model = Body(lambda m, x: m.inner(x.exp()).tan(), inner=COMPILING["Gate"]())
    model.inner.register_forward_pre_hook(lambda _, args: (args[0].neg(),))
    graph, found = compiled(model, torch.randn(2, 64), options={"backend": "eager"})
    assert [(each["op"], each["skips_function"]) for each in found["breaks"]] == [(graph.op("gt")["id"], False)]


def test_a_break_skips_a_sequential_although_its_first_layer_is_compiled():
    model = nn.Sequential(Body(lambda m, x: x.exp()), COMPILING["Gate"](), nn.Linear(64, 2))
    _, found = compiled(model, torch.randn(2, 64), options={"backend": "eager"})
    assert [each["skips_function"] for each in found["breaks"]] == [True]
