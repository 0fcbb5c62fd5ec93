"""`compare` and `diff --values` name the place where a known fault was put, and no place where there is none."""

import copy
import json
import runpy
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
from support import CASES, Body, Graph, run, script
from torch import nn

import fusescope

GPT = runpy.run_path(str(CASES / "gpt.py"))
pytestmark = pytest.mark.filterwarnings("ignore")


def small_gpt():
    torch.manual_seed(0)
    return GPT["GPT"](GPT["Config"](n_embd=64)).eval(), torch.randint(1024, (2, 32))


def llama(attention):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=100,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=3,
        num_attention_heads=4,
        attn_implementation=attention,
    )
    return transformers.LlamaForCausalLM(config).eval()


def parting(*arguments):
    found = fusescope.compare(*arguments)["first_divergence"]
    return found and found["layer"]


def test_a_wrong_port_is_found_at_its_layer_with_its_weight():
    models = (f"{CASES}/gpt.py:{name}" for name in ("gpt", "gpt_ported_wrongly"))
    found = json.loads(run("diff", *models, "--values", "--json", "-o", "diff.svg").stdout)
    first = found["first_divergence"]
    assert (first["layer"], first["weight"], first["incoming_error"]) == ("h.2.attn.proj", "h.2.attn.proj.weight", 0)
    assert first["source"].startswith("gpt.py:")
    assert "the values part here" in Path("diff.svg").read_text()

    with torch.no_grad():
        a, b = (model(*args) for model, args in (GPT["gpt"](), GPT["gpt_ported_wrongly"]()))
    assert found["values"]["output_error"] == pytest.approx(((a - b).norm() / a.norm()).item(), rel=0.2)


def test_without_values_a_diff_says_that_it_compared_none():
    fusescope.record(nn.ReLU(), torch.ones(1), stats=True).save("a.fsr")
    assert "None were compared" in run("diff", "a.fsr", "a.fsr").stdout
    assert "holds no values" in run("diff", "a.fsr", "a.fsr", "--values", status=2).stderr


def test_both_get_the_same_inputs_and_random_state():
    source = "def net():\n    torch.manual_seed(1)\n    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout())\n"
    script(source + "    return model, (torch.randn(4, 8),)", "a.py")
    script(source + "    torch.rand(9)\n    return model, (torch.randn(4, 8),)", "b.py")
    found = json.loads(run("diff", "a.py:net", "b.py:net", "--values", "--json").stdout)
    assert (found["first_divergence"], found["values"]["output_error"]) == (None, 0)


def test_a_setting_is_found_and_the_weights_are_cleared():
    model, x = small_gpt()
    other = copy.deepcopy(model)
    other.h[1].n2.eps = 1e-3
    first = fusescope.compare(model, other, x)["first_divergence"]
    assert (first["layer"], first["op"], first["weights_differ"]) == ("h.1.n2", "aten::add", None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda: llama("sdpa"),
        lambda: llama("eager").bfloat16(),
        lambda: llama("sdpa").double(),
        lambda: torch.ao.quantization.quantize_dynamic(llama("eager")),
    ],
    ids=["sdpa", "bfloat16", "float64", "quantized"],
)
def test_other_ops_are_no_divergence_and_do_not_hide_one(convert):
    x = torch.randint(100, (2, 16))
    assert parting(llama("eager"), convert(), x) is None
    faulty = llama("eager")
    faulty.model.layers[1].mlp.down_proj.weight.data *= -8
    assert parting(faulty, convert(), x) == "model.layers.1.mlp.down_proj"


def test_a_fused_model_is_paired_without_layers():
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 64, 64)
    fused = fusescope.fuse(model, x)[0]
    assert parting(fused, model, x) is None
    faulty = copy.deepcopy(model)
    faulty.layer3[0].bn1.running_var *= 4
    assert parting(fused, faulty, x).startswith("layer3.0")


def test_other_names_and_another_order_are_paired():
    a, b, c = (nn.Linear(16, 16) for _ in range(3))
    original = Body(lambda m, x: m.c(m.a(x) * 0.5 + m.b(x).tanh()).relu(), a=a, b=b, c=c)

    def port(m, x):
        gate = m.parts[1](x).tanh()
        return m.parts[2](m.parts[0](x) / 2 + gate).relu()

    x = torch.randn(8, 16)
    assert parting(original, Body(port, parts=nn.ModuleList([a, b, c])), x) is None
    assert parting(original, Body(port, parts=nn.ModuleList([a, b, nn.Linear(16, 16)])), x) == "parts.2"


def test_a_difference_that_is_made_good_is_none():
    early = Body(lambda m, x: ((x * 0.25) @ x.T).softmax(-1) @ x)
    late = Body(lambda m, x: ((x @ x.T) * 0.25).softmax(-1) @ x)
    assert fusescope.compare(early, late, torch.randn(16, 16))["first_divergence"] is None


def test_a_nan_on_one_side_is_a_divergence():
    first = fusescope.compare(lambda x: x.abs().sqrt() + 1, lambda x: x.sqrt() + 1, torch.randn(64))["first_divergence"]
    assert (first["op"], first["error"]) == ("aten::sqrt", None)


def test_a_histogram_is_torchs():
    x = torch.randn(1000)
    graph = Graph.of(fusescope.record(lambda x: x.exp(), x, stats=True))
    assert graph.nodes[graph.outputs[0]]["histogram"] == x.exp().double().histc(16).tolist()


def in_place(y):
    y[:, :4] *= 2
    return y


@pytest.mark.parametrize(
    ("change", "op"),
    [(torch.nn.functional.gelu, "gelu"), (lambda y: y.relu() * 2, "mul"), (lambda y: in_place(y.relu()), "mul_")],
)
@pytest.mark.parametrize("tail", [nn.Linear(8, 8), nn.Identity()])
def test_a_changed_or_added_function_is_named_and_not_its_reader(change, op, tail):
    def net(function):
        return Body(lambda m, x: m.tail(function(m.head(x))), head=head, tail=tail)

    head = nn.Linear(8, 8)
    first = fusescope.compare(net(torch.relu), net(change), torch.randn(32, 8))["first_divergence"]
    assert first["op"].removeprefix("aten::") in ({op, "copy_"} if op == "mul_" else {op})


def test_outputs_are_paired_by_name_and_shape():
    def found(other):
        return fusescope.compare(lambda x: {"p": x.sin(), "q": x.cos()}, other, torch.randn(8, 8))

    assert found(lambda x: {"q": x.cos(), "p": x.sin()})["first_divergence"] is None
    assert found(lambda x: {"q": x.sin(), "p": x.cos()})["first_divergence"] is not None
    assert found(lambda x: {"p": x.sin(), "q": x.cos().view(4, 16)})["values"]["unpaired_outputs"] == 1


@pytest.mark.parametrize("unit", [1e-200, 1e200, 5e307])
def test_doubles_whose_squares_do_not_fit_are_measured(unit):
    x = torch.tensor([1, 2, 3], dtype=torch.float64) * unit
    model = Body(lambda m, x: m.weight * x, weight=nn.Parameter(torch.ones(3, dtype=torch.float64)))
    data = fusescope.record(model, x / 2, stats=True, backward=True).to_dict()
    [stats] = [node["stats"] for node in data["nodes"] if node["id"] in data["outputs"]]
    assert (stats["mean"] / unit, stats["std"] / unit) == pytest.approx((1, 0.5))
    assert data["gradients"][0]["norm"] / unit == pytest.approx(14**0.5 / 2)


@pytest.mark.parametrize("swapped", [False, True])
def test_an_added_output_leaves_the_others_paired_by_name(swapped):
    models = [Body(lambda _, x: {"a": x.sin()}), Body(lambda _, x: {"extra": x.cos(), "a": x.sin()})]
    found = fusescope.compare(*models[:: -1 if swapped else 1], torch.randn(4, 8))
    assert found["first_divergence"] is None
    assert (found["values"]["output_error"], found["values"]["unpaired_outputs"]) == (0, 1)


def test_a_bound_method_is_compared_as_its_module_is():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh()), torch.randn(4, 8)
    assert fusescope.compare(model.forward, copy.deepcopy(model).bfloat16().forward, x)["first_divergence"] is None


@pytest.mark.parametrize("layout", ["strided", "jagged"])
def test_the_command_gives_both_models_one_nested_input(layout):
    script(f"""
        class Net(nn.Module):
            def forward(self, x):
                return x.relu().to_padded_tensor(0)

        def make():
            return Net(), (torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.{layout}),)
    """)
    found = json.loads(run("diff", "net.py:make", "net.py:make", "--values", "--json").stdout)
    assert (found["identical"], found["values"]["inputs_differ"]) == (True, False)


@pytest.mark.parametrize(
    ("fill", "turn", "agree"),
    [(torch.finfo().min, False, True), (torch.nan, False, False), (torch.inf, False, False), (-torch.inf, True, False)],
)
def test_infinities_agree_only_in_kind_and_place(fill, turn, agree):
    future = torch.ones(4, 4).bool().triu(1)
    before, after = (Body(lambda m, x: (x * 0).masked_fill(m.mask, m.fill), mask=future, fill=-torch.inf) for _ in "ab")
    after.mask, after.fill = future.T.contiguous() if turn else future, fill
    assert (fusescope.compare(before, after, torch.randn(4, 4))["first_divergence"] is None) == agree


@pytest.mark.parametrize("fill", [-1e4, -1e9, -torch.inf])
def test_a_masks_large_numbers_do_not_hide_a_fault_before_it(fill):
    def attend(m, x):
        scores = (m.q(x) @ x.mT).masked_fill(torch.ones(8, 8).triu(1).bool(), fill)
        return scores.softmax(-1) @ x

    port = copy.deepcopy(model := Body(attend, q=nn.Linear(16, 16)))
    port.q.weight.data = port.q.weight.data.T.contiguous()
    assert parting(model, port, torch.randn(2, 8, 16)) == "q"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_fault_is_found_beside_the_mask_of_a_float16_port(dtype):
    port = llama("eager").half()
    weight = port.model.layers[1].self_attn.q_proj.weight
    weight.data *= 50  # Untrained, its attention is all but even.
    assert parting(llama("eager").to(dtype), port, torch.arange(16)[None]) == "model.layers.1.self_attn.q_proj"


def test_a_small_branch_that_a_sum_makes_harmless_is_not_taken_for_a_masked_fault():
    def build(small, large):
        return nn.Sequential(Body(lambda m, x: x + (x * small).sin()), Body(lambda m, x: x * large))

    assert parting(build(1e-7, 2), build(2e-7, 3), torch.randn(8, 8)) == "1"


def test_the_lowest_float16_is_the_same_fill_in_float32():
    first, second = (
        Body(lambda m, x: x.to(m.kind).masked_fill(x < 0, -65504), kind=each) for each in (torch.float, torch.half)
    )
    assert parting(first, second, torch.randn(8, 8)) is None


def test_a_value_near_the_lowest_float16_is_an_ordinary_one():
    assert (
        parting(Body(lambda m, x: x * 1), Body(lambda m, x: x.bfloat16().float()), torch.tensor([-65350.0, 1])) is None
    )


def test_an_exact_value_in_a_coarse_type_hides_no_later_fault():
    model = Body(lambda m, x: m.norm(x + torch.arange(16).bfloat16().float() / 16), norm=nn.LayerNorm(16))
    port = copy.deepcopy(model)
    port.norm.eps = 1e-2
    assert parting(model, port, torch.randn(4, 16)) == "norm"


def test_rounding_that_a_mask_drowns_is_still_no_fault():
    def attend(dtype):
        mask = torch.full((32, 32), -1e30).triu(1)
        return Body(lambda m, x: ((x.to(dtype) @ x.to(dtype).mT).float() / 8 + mask).softmax(-1) @ x)

    assert (
        fusescope.compare(attend(torch.float32), attend(torch.bfloat16), torch.randn(32, 16))["first_divergence"]
        is None
    )


@pytest.mark.parametrize("large", [1e9, 1e30])
def test_a_mask_that_is_subtracted_does_not_take_the_blame(large):
    model = Body(lambda m, x: (m.q(x) @ x.mT - torch.ones(8, 8).triu(1) * large).softmax(-1) @ x, q=nn.Linear(16, 16))
    port = copy.deepcopy(model)
    port.q.weight = nn.Parameter(model.q.weight.T.clone())
    assert parting(model, port, torch.randn(2, 8, 16)) == "q"


def test_a_sine_for_a_cosine_is_named_although_both_models_have_that_sine():
    def rotary(first):
        def forward(_, x, angle):
            cos, sin = first(angle) * 1.0, angle.sin() * 1.0
            return x * cos + x.flip(-1) * sin

        return Body(forward)

    found = fusescope.compare(rotary(torch.cos), rotary(torch.sin), (torch.randn(4, 8), torch.randn(4, 8)))
    assert found["first_divergence"]["op"] == "aten::sin"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["0.self_attn.v_proj", "1.self_attn.o_proj", "0.mlp.down_proj"])
def test_a_gross_fault_in_a_coarse_type_does_not_pass_for_rounding(name, dtype):
    port = llama("eager")
    port.model.layers.get_submodule(name).weight.data.normal_(std=0.02)
    assert parting(llama("eager"), port.to(dtype), torch.arange(24).view(2, 12)) == f"model.layers.{name}"


def test_an_output_in_another_layout_is_no_divergence_and_is_not_said_to_agree():
    script("""
        class Net(nn.Module):
            def forward(self, x):
                return x.sin(), x.cos()

        class Turned(nn.Module):
            def forward(self, x):
                return x.sin().T, x.cos()
    """)
    report = run("diff", "net.py:Net", "net.py:Turned", "--input", "2x3", "--values").stdout
    assert ("they part" in report, "Only some outputs could be compared" in report) == (False, True)


def test_a_width_that_the_next_weight_makes_up_for_is_not_blamed():
    model = nn.Sequential(nn.Linear(8, 6, bias=False), nn.ReLU(), nn.Linear(6, 8, bias=False))
    port = copy.deepcopy(model)
    port[0].weight.data = nn.functional.pad(model[0].weight, (0, 0, 0, 2))
    port[2].weight.data = nn.functional.pad(model[2].weight, (0, 2)) * 2
    assert parting(model, port, torch.randn(4, 8)) == "2"


@pytest.mark.parametrize("seed", range(5))
def test_a_token_that_rounding_sends_to_another_expert_is_no_fault(seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
    config = transformers.MixtralConfig(vocab_size=100, num_key_value_heads=2, initializer_range=0.15, **sizes)
    model = transformers.MixtralForCausalLM(config).eval()
    found = fusescope.compare(model, copy.deepcopy(model).bfloat16(), torch.randint(100, (2, 12)))["first_divergence"]
    assert found is None


def test_another_padding_is_blamed_where_the_shapes_part():
    def net(padding):
        torch.manual_seed(0)
        return nn.Sequential(nn.Conv2d(3, 4, 1), nn.MaxPool2d(3, 2, padding), nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1))

    assert parting(net(1), net(0), torch.randn(2, 3, 16, 16)) == "1"


def test_ops_that_could_not_be_compared_share_the_blame():
    def written(x):
        return (x @ x.mT).softmax(-1) @ x

    found = fusescope.compare(
        lambda x: nn.functional.scaled_dot_product_attention(x, x, x), written, torch.randn(2, 6, 4)
    )
    first = found["first_divergence"]
    assert (first["op"], len(first["unchecked"]), first["unchecked_before"]) == ("aten::matmul", 2, [])


def test_values_that_part_before_an_argmax_are_mentioned():
    x = torch.rand(4, 8)
    found = fusescope.compare(lambda x: (x * 2).argmax(-1), lambda x: (x * 3).argmax(-1), x)
    assert (found["first_divergence"], found["values"]["part_before_choice"] is None) == (None, False)
    assert (
        fusescope.compare(torch.argmax, lambda x: x.softmax(-1).argmax(), x[0])["values"]["part_before_choice"] is None
    )


def test_a_wrong_weight_whose_effect_is_below_rounding_is_named():
    def drowned(port):
        return fusescope.compare(llama("eager"), port.bfloat16(), torch.arange(12)[None])["values"]["drowned_weight"]

    port = llama("eager")
    port.model.layers[1].self_attn.q_proj.weight.data.normal_(std=0.02)
    assert (drowned(llama("eager")), drowned(port)) == (None, "model.layers.1.self_attn.q_proj.weight")


def test_two_slices_are_no_twins_for_their_shape_alone():
    model = Body(lambda m, x: x.sum() * torch.arange(8.0)[4:])
    found = fusescope.compare(model, lambda x: x[4:].exp(), torch.randn(8))
    assert found["first_divergence"]["op"] == "aten::exp"
