"""The rules find what real code spells, refuse what only looks like it, and say what to write in its place."""

import json
from pathlib import Path

import pytest
import timm
import torch
import transformers
from cases import spellings
from cases.spellings import BLOCKED, ESTIMATES, LEGAL, OTHERS, net
from interpreter import values_in
from support import CASES, Body, Graph, error_of, run
from torch.nn import functional as F

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")


@pytest.fixture(autouse=True)
def in_inference():
    with torch.no_grad():
        yield


def found(model, x, rule):
    return [each for each in fusescope.record(model, x).fusions()["candidates"] if each["rule"] == rule]


@pytest.mark.parametrize("name", LEGAL)
def test_a_spelling_is_fused_and_holds_for_other_inputs(name):
    rule, body, _ = LEGAL[name]
    model, x = net(body)
    fused, report = fusescope.fuse(model, x)
    last = [each for each in report["candidates"] if each["rule"] == rule and each["selected"]][-1]
    assert last["verified"]["passed"]
    assert last["verified"]["error_float64"] < 1e-10
    assert error_of(fused(other := torch.randn_like(x)), model(other)) < 1e-5
    assert fused(other).stride() == model(other).stride()


@pytest.mark.parametrize("name", LEGAL)
def test_an_edit_gives_what_the_ops_that_it_replaces_give(name):
    rule, body, said = LEGAL[name]
    model, x = net(body)
    recording = fusescope.record(model, x)
    candidate = [each for each in recording.fusions()["candidates"] if each["rule"] == rule and each["selected"]][-1]
    assert candidate["source"].startswith("spellings.py:")
    if said is None:
        assert candidate["edit"] is None
        return
    assert said in candidate["edit"]
    graph = Graph.of(recording)
    value_of = values_in(graph, model, [x])
    names = {name: value_of(node) for name, node in candidate["edit_names"].items()}
    result = eval(candidate["edit"], {"F": F, "torch": torch, "self": model} | names)
    torch.testing.assert_close(result, value_of(graph.after[candidate["ops"][-1]][0]["to"]))


@pytest.mark.parametrize("name", BLOCKED)
def test_what_no_op_computes_is_blocked_with_its_reason(name):
    rule, body, reason = BLOCKED[name]
    [candidate] = found(*net(body), rule)
    assert reason in candidate["reason"]
    assert candidate["edit"] is None


@pytest.mark.parametrize("name", OTHERS)
def test_a_near_miss_is_no_legal_candidate(name):
    rule, body = OTHERS[name]
    assert all(each["status"] == "blocked" for each in found(*net(body), rule))


@pytest.mark.parametrize("name", ESTIMATES)
def test_rotary_is_found_by_halves(name):
    [candidate] = found(*net(ESTIMATES[name]), "rotary")
    assert (candidate["status"], len(candidate["ops"])) == ("legal", 7)


@pytest.mark.parametrize("name", ["einsum", "a bias and a mask", "as BLOOM", "var_mean", "pow", "hardswish"])
def test_a_decomposed_program_has_the_same_candidate(name):
    rule, body, _ = LEGAL[name]
    model, x = net(body if name != "einsum" else lambda m, x: spellings.attend(x, lambda s: s * 0.35))
    _, report = fusescope.fuse(torch.export.export(model, (x,)).run_decompositions(), x)
    assert [each["verified"]["passed"] for each in report["candidates"] if each["rule"] == rule] == [True]


def test_three_branches_become_one_convolution():
    model, x = net(spellings.rep_vgg)
    fused, report = fusescope.fuse(model, x)
    assert (report["plan"]["ops_before"], report["plan"]["ops_after"]) == (8, 1)
    assert error_of(fused(x), model(x)) < 1e-5


def test_a_scale_is_left_to_a_norm_that_wants_it():
    model, x = net(lambda m, x: m.fc(x * spellings.squares(x).rsqrt() * m.gain))
    _, report = fusescope.fuse(model, x)
    by_rule = {each["rule"]: each for each in report["candidates"]}
    assert by_rule["norm-linear"]["verified"]["passed"]
    assert (by_rule["norm-linear"]["selected"], by_rule["rms-norm"]["selected"]) == (False, True)
    fused, report = fusescope.fuse(model, x, rules="norm-linear")
    assert report["plan"]["fusions_run"] == 1
    assert error_of(fused(x), model(x)) < 1e-5


def test_rms_norm_is_not_delivered_where_torch_runs_it_op_by_op():
    fused, report = fusescope.fuse(*net(LEGAL["pow"][1]))
    assert "rms_norm" not in fused.code
    assert (report["candidates"][0]["runnable"], report["plan"]["fusions_run"]) == (False, 0)


def test_a_causal_mask_that_changes_is_followed():
    model, x = net(LEGAL["causal"][1])
    fast = torch.compile(model, backend="fusescope")
    fast(x)
    model.future.copy_(model.far)
    assert error_of(fast(x), model(x)) < 1e-5


def test_a_mask_that_is_an_input_is_not_taken_to_be_causal():
    model, x = net(lambda m, x, mask: spellings.attend(x, lambda s: s.masked_fill(mask, -torch.inf)))
    fused, _ = fusescope.fuse(model, (x, model.future.clone()))
    assert error_of(fused(x, model.far), model(x, model.far)) < 1e-5


def test_regrouped_heads_are_not_fused_for_other_sizes():
    def body(m, x):
        flat = x.flatten(0, 1)
        return ((flat @ flat.mT).unflatten(0, (-1, 4)) + m.slopes).softmax(-1).flatten(0, 1) @ flat

    model, x = net(body)
    fused, report = fusescope.fuse(model, x, dims="batch", dynamic="batch")
    assert "rely on a size" in report["candidates"][0]["reason"]
    assert error_of(fused(other := torch.randn(5, 4, 6, 6)), model(other)) < 1e-5


def test_a_plan_from_before_the_rules_changed_applies_whole():
    source, plan = f"{CASES / 'spellings.py'}:changed_by_later_rules", CASES.parent / "fixtures" / "rules-0.4.plan.json"
    Path("cases").symlink_to(CASES)  # For the file's own imports.
    done = run("fuse", source, "--plan", plan, "--verify", "--json")
    report = json.loads(done.stdout)
    assert "left out" not in done.stderr
    chosen = [(each["rule"], len(each["ops"])) for each in report["candidates"] if each["selected"]]
    assert sorted(chosen) == sorted(
        (each["rule"], len(each["ops"])) for each in json.loads(plan.read_text())["fusions"]
    )
    assert report["plan"]["verified"]["passed"]


def test_a_plan_keeps_its_regions_on_each_side_of_an_op_that_may_now_join_them():
    Path("net.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n"
        "    def forward(self, x):\n        return (x * 0.5).tanh().atanh().sin() * 2\n"
    )

    def chosen(*options):
        report = json.loads(run("fuse", "net.py", "--input", "2x8", "--kernels", "--json", *options).stdout)
        assert report["plan"]["verified"]["passed"]
        return [len(each["ops"]) for each in report["candidates"] if each["selected"]]

    assert chosen() == [5]
    assert chosen("--plan", CASES.parent / "fixtures" / "before-atanh.plan.json") == [2, 2]


def test_the_report_ranks_the_edits_of_a_hand_written_model():
    source = CASES / "gpt.py"
    before = source.read_bytes()
    advice = run("fuse", f"{source}:gpt").stdout.partition("What to write\n")[2].splitlines()
    assert advice[0] == "  gpt.py:45-47, 4 times: F.scaled_dot_product_attention(q, k, v, is_causal=True)"
    assert advice[3] == "  gpt.py:63, 4 times: F.silu(x)"
    assert advice[6:8] == [
        "  gpt.py:26, 9 times: F.rms_norm(x, x.shape[-1:], weight=self.weight, eps=1e-06)",
        "    On the CPU it is no faster, since torch runs it op by op.",
    ]
    assert source.read_bytes() == before


def test_lines_that_need_two_edits_say_so_and_a_norm_of_two_widths_needs_one():
    def body(m, x):
        for width, divisor in ((6, 3), (4, 5)):
            x = x[..., :width].sin()
            x = x * (x.pow(2).mean(-1, keepdim=True) + 0.1).rsqrt()
            x = (x @ x.mT / divisor).softmax(-1) @ x
        return x

    advice = advice_on(*net(body))
    assert (advice.count("F.rms_norm"), advice.count("F.scaled_dot_product_attention")) == (1, 2)
    assert (
        advice.count("The scale is that of this pass.\n    Take care: test_spellings.py:")
        == advice.count("Take care")
        == 2
    )


def capped(x, cap):
    scores = x @ x.mT
    if cap:
        scores = scores.tanh()
    return scores.softmax(-1) @ x


@pytest.mark.parametrize(("caps", "warns"), [((False, True), True), ((False, False), False)])
def test_lines_that_also_run_with_another_branch_say_so(caps, warns):
    model, x = net(lambda m, x: capped(capped(x, caps[0]).sin(), caps[1]))
    assert (found(model, x, "attention")[0]["edit_caution"] is not None) == warns
    assert ("Take care" in fusescope.record(model, x).to_html(source=False)) == warns


def test_a_helper_that_serves_other_code_is_named_and_an_op_that_stays_on_its_line_is_not():
    def gate(x):
        return F.relu6(x + 3) / 6

    [swish] = found(*net(lambda m, x: gate((x * gate(x)).sin())), "hardswish")
    assert f"test_spellings.py:{gate.__code__.co_firstlineno + 1} also runs" in swish["edit_caution"]
    assert found(*net(lambda m, x: x * x.sigmoid() * x.sin()), "silu")[0]["edit_caution"] is None


def test_a_backward_pass_is_no_other_run_of_a_line():
    with torch.enable_grad():
        recording = fusescope.record(Body(lambda m, x: x * x.sigmoid()), torch.ones(4).requires_grad_(), backward=True)
    assert [each["edit_caution"] for each in recording.fusions()["candidates"] if each["rule"] == "silu"] == [None]


def test_a_line_that_runs_twice_in_a_row_says_so():
    def gate(a, b):
        return a * b.sigmoid()

    assert found(*net(lambda m, x: gate(gate(x, x), x)), "silu")[0]["edit_caution"] is not None


def test_an_edit_names_a_scale_on_a_line_that_stays_and_tells_parts_apart():
    def body(m, x):
        q, k, v = x.chunk(3, -1)
        q = q.sin() * 0.5
        return (q @ k.mT).softmax(-1) @ v

    advice, line = advice_on(*net(body)), body.__code__.co_firstlineno
    assert f"takes the place of mul at test_spellings.py:{line + 2}." in advice
    assert f"k, v are results 1, 2 of chunk at test_spellings.py:{line + 1}, counted from 0" in advice


@pytest.mark.parametrize("fill", [-1e9, -torch.inf])
def test_an_edits_mask_is_named_for_what_it_hides_and_holds_in_another_dtype(fill):
    def body(m, q, k, v, mask):
        return (q @ k.mT).masked_fill(~mask, fill).softmax(-1) @ v

    tensors, mask = torch.randn(3, 1, 2, 40, 8, dtype=torch.float64), torch.rand(40, 40) > 0.5
    [candidate] = found(Body(body), (*tensors.float().unbind(), mask), "attention")
    names = dict(zip("qkv", tensors, strict=True), masked_out=~mask)
    torch.testing.assert_close(eval(candidate["edit"], {"F": F, "torch": torch} | names), body(None, *tensors, mask))


def test_no_edit_takes_a_slice_of_one_position_for_a_bias():
    model = Body(
        lambda m, x: x @ m.w + m.at[:, : x.shape[1]],
        w=torch.nn.Parameter(torch.ones(6, 6)),
        at=torch.nn.Parameter(torch.ones(1, 9, 6)),
    )
    assert [each["edit"] for each in found(model, torch.ones(1, 1, 6), "matmul-add")] == [None]


@pytest.mark.parametrize("groups", [1, 2])
def test_a_transposed_convolution_has_a_statement_if_torch_can_fold_it(groups):
    model = torch.nn.Sequential(
        torch.nn.ConvTranspose2d(4, 6, 2, groups=groups), torch.nn.BatchNorm2d(6), torch.nn.SiLU()
    ).eval()
    model[1].running_var.uniform_(0.5, 2)
    wanted, [candidate] = model(x := torch.randn(1, 4, 3, 3)), found(model, x, "conv-bn")
    exec(candidate["edit"] or "", {"torch": torch, "self": model})
    assert isinstance(model[1], torch.nn.Identity) == (groups == 1)
    torch.testing.assert_close(model(x), wanted)


def test_the_report_counts_the_fusions_that_have_no_edit():
    advice = advice_on(*net(lambda m, x: m.bn(m.wide(x)).relu()))
    assert "No short edit gives the rest, which a fused model has: 1 conv-act." in advice


def test_an_edit_keeps_the_strides_that_a_later_view_needs():
    model, x = net(lambda m, x: (((y := x.transpose(1, 2)) @ y.mT).softmax(-1) @ y).view(12, 24))
    assert found(model, x, "attention")[0]["edit"].endswith(".contiguous()")


def test_folding_a_batch_norm_is_a_statement_that_torch_runs():
    model, x = net(lambda m, x: m.bn(m.wide(x)))
    wanted, [candidate] = model(x), found(model, x, "conv-bn")
    assert candidate["edit_kind"] == "setup"
    exec(candidate["edit"], {"torch": torch, "self": model})
    assert isinstance(model.bn, torch.nn.Identity)
    torch.testing.assert_close(model(x), wanted)
    model, x = net(lambda m, x: m.bn(m.wide(m.wide(x))))
    assert found(model, x, "conv-bn")[0]["edit"] is None


def test_a_librarys_switches_do_what_its_candidates_would():
    def gpt2(**switches):
        torch.manual_seed(0)
        config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=50, use_cache=False, **switches)
        return transformers.GPT2Model(config).eval()

    model, ids = gpt2(attn_implementation="eager"), torch.randint(50, (2, 5))
    edits = [
        each["edit"] for each in fusescope.record(model, ids).fusions()["candidates"] if each["edit_kind"] == "switch"
    ]
    assert sorted(edits) == ['activation_function="gelu_pytorch_tanh"', 'attn_implementation="sdpa"']
    switched = eval(f"gpt2({', '.join(edits)})")
    torch.testing.assert_close(switched(ids)[0], model(ids)[0])
    assert not found(switched, ids, "attention") + found(switched, ids, "gelu")


def test_a_mask_that_the_layer_is_given_stays_in_its_edit():
    inner = Body(lambda m, x, mask: spellings.attend(x, lambda s: s + mask))
    model = Body(lambda m, x: m.inner(x, torch.full((6, 6), -torch.inf).triu(1)), inner=inner)
    fused, report = fusescope.fuse(model, torch.randn(2, 4, 6, 6))
    assert "attn_mask=mask" in report["candidates"][0]["edit"]
    assert "triu" not in fused.code


@pytest.mark.parametrize("causal", [False, True])
def test_the_fused_op_is_found_again_once_it_is_decomposed(causal):
    model, x = net(lambda m, x: F.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=causal))
    fused, report = fusescope.fuse(torch.export.export(model, (x,)).run_decompositions(), x)
    assert [each["verified"]["passed"] for each in report["candidates"] if each["rule"] == "attention"] == [True]
    assert error_of(fused(x), model(x)) < 1e-5


def test_a_statement_finds_layers_by_name_and_spares_a_weight_that_is_read_elsewhere():
    model, x = net(lambda m, x: m.bn(m.wide(x)) * m.wide.weight.sum())
    assert found(model, x, "conv-bn")[0]["edit"] is None
    tail = torch.nn.Sequential(model.point, model.wide, model.bn).eval()[1:]
    wanted = tail(x)
    exec(found(tail, x, "conv-bn")[0]["edit"], {"torch": torch, "self": tail})
    assert isinstance(tail[1], torch.nn.Identity)
    torch.testing.assert_close(tail(x), wanted)


def test_a_float32_mask_without_axes_is_fused_in_float64():
    model = Body(lambda m, x: spellings.attend(x, lambda s: s + m.shift), shift=torch.tensor(1.0))
    fused, report = fusescope.fuse(model, x := torch.randn(2, 4, 6, 6, dtype=torch.float64))
    assert [each["selected"] for each in report["candidates"] if each["rule"] == "attention"] == [True]
    torch.testing.assert_close(fused(x), model(x))


def test_no_edit_holds_a_fill_that_float32_cannot():
    def body(m, x, first, second):
        lowest = torch.finfo(x.dtype).min
        return spellings.attend(x, lambda s: s.masked_fill(first, lowest).masked_fill(second, lowest))

    masks = torch.eye(6).bool(), torch.ones(6, 6).triu(2).bool()
    found = fusescope.record(Body(body), (torch.randn(2, 4, 6, 6).double(), *masks)).fusions(["attention"])
    assert [(each["selected"], each["edit"]) for each in found["candidates"]] == [(True, None)]


def advice_on(model, x):
    fusescope.record(model, x).save("net.fsr")
    return run("fuse", "net.fsr").stdout.partition("What to write\n")[2]


def test_an_edit_says_that_it_leaves_out_a_dropout():
    model, x = net(lambda m, x: torch.nn.functional.dropout((x @ x.mT).softmax(-1), 0.25, False) @ x)
    assert "leaves out a dropout of 0.25" in advice_on(model, x)


def test_a_statement_names_the_layers_to_run_it_on():
    pairs = [torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8)) for _ in range(2)]
    model = torch.nn.Sequential(pairs[0], torch.nn.Sequential(torch.nn.Tanh()), pairs[1]).eval()
    assert "with each of 0, 2 as self" in advice_on(model, torch.ones(3, 8))
    assert "with each Sequential as self" in advice_on(
        Body(lambda m, x: m.b(m.a(x)), a=pairs[0], b=pairs[1]).eval(), torch.ones(3, 8)
    )


def test_no_edit_takes_one_token_for_a_bias():
    model, x = net(lambda m, x: x + x @ m.square)
    model.square = torch.nn.Parameter(torch.ones(6, 6))
    assert "flatten" not in advice_on(model, x[:1, 0, :1])
    assert found(model, x[:1, 0, :1], "matmul-add")


def test_timms_switch_is_advised_only_where_the_class_has_it():
    model, x = timm.models.volo.ClassAttention(16, num_heads=2).eval(), torch.ones(1, 5, 16)
    assert "F.scaled_dot_product_attention" in advice_on(model, x)
    model = timm.models.volo.Attention(16, num_heads=2).eval()
    model.fused_attn = False
    assert "set_fused_attn" in advice_on(model, x[None])
