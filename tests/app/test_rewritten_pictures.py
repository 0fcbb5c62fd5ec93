"""Pictures of a graph that is not the recording's own: a fused one, or some phases of a training step."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import torchvision
from support import Body, Graph, run
from torch import nn
from torch.utils.checkpoint import checkpoint

import fusescope


def texts_by_node(svg):
    groups = [each for each in ElementTree.fromstring(svg).iter() if each.get("id", "").startswith("node-")]
    texts = {int(each.get("id").removeprefix("node-")): " ".join(each.itertext()) for each in groups}
    assert len(texts) == len(groups)
    return texts


def convolutions():
    """The first pair has 3·8·9 + 8 + 2·8 = 240 parameters, and the last convolution 8·4 + 4 = 36."""
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 4, 1)).eval()
    return fusescope.record(model, torch.randn(1, 3, 8, 8))


def step():
    """Each block has 8·8 + 8 + 2·8 = 88 parameters. Backward ops read only the norm's 16 by name."""
    blocks = [nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Tanh()) for _ in range(2)]
    return fusescope.record(nn.Sequential(*blocks), torch.randn(2, 8), backward=True)


@pytest.mark.parametrize("fused", [False, True])
def test_a_fused_op_is_coloured_by_the_parameters_that_were_folded_into_it(fused):
    svg = convolutions().to_svg("all", color_by="params", fused=fused)
    figures = sorted(map(int, re.findall(r"(\d+) params · [\d.]+%</text>", svg)))
    assert figures == ([36, 240] if fused else [16, 36, 224])


def test_a_norm_that_is_written_out_vanishes_with_the_ops_that_prepare_it():
    norm = torchvision.ops.FrozenBatchNorm2d(8)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.ReLU(), nn.Conv2d(8, 4, 1)).eval()
    fusescope.record(model, torch.randn(1, 3, 8, 8)).save("net.fsr")
    assert json.loads(run("fuse", "net.fsr", "--json").stdout)["plan"]["ops_after"] == 2
    run("export", "net.fsr", "--fused", "--depth=1", "-o", "net.svg")
    assert "FrozenBatchNorm2d" not in Path("net.svg").read_text()
    run("fuse", "net.fsr", "--graph", "net.json")
    assert (
        sum(not op.get("folded") for op in json.loads(Path("net.json").read_text())["nodes"] if op["kind"] == "op") == 2
    )


def test_a_fusion_among_the_ops_that_prepare_a_weight_is_not_taken_off_twice():
    def forward(model, x):
        weight = model.maker(model.seed).relu().view(4, 4, 1, 1)
        return model.norm(nn.functional.conv2d(x, weight)).relu()

    model = Body(forward, maker=nn.Linear(2, 16), norm=nn.BatchNorm2d(4)).eval()
    model.seed = nn.Parameter(torch.ones(1, 2))
    fusescope.record(model, torch.randn(1, 4, 5, 5)).save("net.fsr")
    assert json.loads(run("fuse", "net.fsr", "--json").stdout)["plan"]["ops_after"] == 1


def test_a_checkpointed_layers_weights_are_no_boxes_of_the_backward_picture():
    model = Body(
        lambda m, x: checkpoint(m.inner, x.sin(), use_reentrant=False), inner=nn.Sequential(nn.Linear(8, 4), nn.Tanh())
    )
    recording = fusescope.record(model, torch.randn(2, 8, requires_grad=True), backward=True)
    assert ">write<" not in recording.to_svg(1, phase="backward")
    assert ">weight.T<" in recording.to_svg("all", phase="backward")


def test_a_gradient_stays_in_the_picture_when_views_are_hidden():
    model, x = nn.Sequential(nn.Linear(8, 4, bias=False)), torch.full((2, 8), 100.0)
    svg = fusescope.record(model, x, backward=True, stats=True).to_svg(
        "all", phase="backward", color_by="gradient", hide_views=True
    )
    assert f"gradient {200 * 32**0.5:,.0f}<" in svg


def test_the_gradient_of_a_weight_in_chunks_is_on_the_op_that_joins_them():
    model = Body(
        lambda m, x: sum(nn.functional.linear(x, part) for part in m.inner.weight.chunk(2)),
        inner=nn.Linear(4, 8, bias=False),
    )
    svg = fusescope.record(model, torch.ones(2, 4), backward=True, stats=True).to_svg(
        "all", phase="backward", color_by="gradient", fold=False
    )
    [box] = [text for text in texts_by_node(svg).values() if "aten::cat" in text and "aten::mm" not in text]
    assert "gradient 11" in box  # Each of its 32 entries is 2.


def test_a_closed_layer_hands_on_its_inputs_gradient_and_not_its_weights():
    model = nn.Sequential(nn.Linear(8, 5), nn.Linear(5, 3))
    with fusescope.Recorder(model, backward=True) as recorder:
        model(torch.ones(2, 8)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
    boxes = texts_by_node(recorder.recording.to_svg(1, phase="backward")).values()
    assert [text for text in boxes if "Linear" in text and "2×5" in text]
    assert "Linear, backward" in recorder.recording.to_svg(1, phase="backward", layer="1")


def test_a_fused_attention_says_that_it_is_causal():
    model = Body(lambda m, x: (x @ x.mT).masked_fill(m.future, -torch.inf).softmax(-1) @ x)
    model.register_buffer("future", torch.ones(6, 6, dtype=torch.bool).triu(1))
    assert ">causal, from " in fusescope.record(model, torch.randn(1, 2, 6, 8)).to_svg("all", fused=True)


def test_a_fused_product_calls_its_weight_a_weight():
    model = nn.Sequential(nn.Linear(8, 4, bias=False), nn.ReLU())
    svg = fusescope.record(model, torch.randn(2, 8)).to_svg("all", fused=True)
    assert "weight</text>" in svg and "mat2" not in svg and ">self<" not in svg


@pytest.mark.parametrize("body", [lambda m, x: m.q(x) @ m.k(x).mT, lambda m, x: m.q(x).relu()])
def test_a_closed_layer_counts_as_many_ops_as_the_plan_leaves(body):
    model = Body(body, q=nn.Linear(8, 8), k=nn.Linear(8, 8)).eval()
    fusescope.record(nn.Sequential(model, nn.Softmax(-1)), torch.randn(2, 5, 8)).save("net.fsr")
    after = json.loads(run("fuse", "net.fsr", "--json").stdout)["plan"]["ops_after"]
    run("export", "net.fsr", "--fused", "--depth=0", "-o", "net.svg")
    assert f">{after} ops" in Path("net.svg").read_text()


@pytest.mark.parametrize(("phase", "expected"), [("forward", [88, 88]), ("backward", []), ("both", [88, 88])])
def test_a_backward_layer_gives_no_part_of_its_parameters_as_the_whole(phase, expected):
    plain, coloured = (step().to_svg(1, phase=phase, fold=False, **more) for more in ({}, {"color_by": "params"}))
    assert list(map(int, re.findall(r"(\d+) params</text>", plain))) == expected
    assert list(map(int, re.findall(r"(\d+) params · [\d.]+%</text>", coloured))) == expected


@pytest.mark.parametrize("phase", ["forward", "backward", "both"])
def test_the_ids_in_a_picture_of_a_training_step_are_those_of_its_json(phase):
    recording = step()
    graph, texts = Graph.of(recording), texts_by_node(recording.to_svg("all", phase=phase, fold=False))
    ops = [op for op in graph.ops if phase in ("both", op["phase"])]
    assert {node for node in texts if graph.nodes[node]["kind"] == "op"} == {op["id"] for op in ops}
    assert all(op["name"].removeprefix("aten::") in texts[op["id"]] for op in ops)


@pytest.mark.parametrize(
    ("recording", "options", "warning"),
    [
        (convolutions, ["--layer=0", "-o", "net.svg"], "The layer '0' has no op to draw once the plan is fused"),
        (convolutions, ["-o", "net.json"], "with no fusion applied"),
        (step, ["--phase=both", "-o", "net.svg"], "Use --phase forward"),
    ],
)
def test_an_export_that_cannot_be_fused_says_so(recording, options, warning):
    recording().save("net.fsr")
    assert run("export", "net.fsr", *options).stderr == ""
    assert warning in run("export", "net.fsr", "--fused", *options).stderr


@pytest.mark.filterwarnings("ignore:The pass returned no tensor")
def test_a_step_with_no_forward_pass_has_an_empty_forward_picture():
    model = nn.Linear(8, 8)
    loss, gradient = model(torch.randn(2, 8)).sum(), torch.ones(())
    with fusescope.Recorder(model, backward=True) as recorder:
        loss.backward(gradient)
    recorder.recording.save("net.fsr")
    ops = Graph.of(recorder.recording).ops
    assert {op["phase"] for op in ops} == {"backward"}
    run("export", "net.fsr", "-o", "net.html")
    assert texts_by_node(recorder.recording.to_svg("all")) == {}
    refused = run("fuse", "net.fsr", f"--group={ops[0]['id']},{ops[1]['id']}", status=2)
    assert "Pick at least one forward op" in refused.stderr


@pytest.mark.parametrize("by", ["params", "flops"])
def test_shares_in_a_picture_of_one_layer_are_of_that_layer(by):
    inner = nn.Sequential(nn.Linear(4, 2, bias=False), nn.Linear(2, 12, bias=False))
    recording = fusescope.record(nn.Sequential(nn.Linear(50, 4), inner), torch.randn(1, 50))
    svg = recording.to_svg("all", layer="1", color_by=by)
    assert re.findall(r" · ([\d.]+)%</text>", svg) == ["25.0", "75.0"]


@pytest.mark.parametrize(
    ("second", "folds"),
    [
        (lambda y: (y.sin() * 2).exp(), True),
        (lambda y: (y.cos() + 2).abs(), False),
        (lambda y: (y.sin() * 3).exp(), False),
    ],
)
def test_fused_blocks_fold_only_if_they_compute_the_same(second, folds):
    tails = [lambda y: (y.sin() * 2).exp(), second]
    blocks = [Body(lambda m, x: m.tail(m.fc(x)), fc=nn.Linear(4, 4), tail=tail) for tail in tails]
    svg = fusescope.record(nn.Sequential(*blocks), torch.randn(3, 4)).to_svg(1, fused=True)
    assert (">×2<" in svg) == folds


@pytest.mark.parametrize(
    "tail",
    [
        lambda y, k: (y > k) * y.sin(),
        lambda y, k: y.sin().div(2, rounding_mode=("floor", "trunc")[k]),
        lambda y, k: torch.sub(*(y.sin(), y.cos())[:: 1 - 2 * k]),
        lambda y, k: nn.functional.layer_norm(y + y.flip(0), [4], eps=0.5 + k),
    ],
)
def test_fused_blocks_with_other_settings_or_wiring_do_not_fold(tail):
    blocks = [Body(lambda m, x: tail(m.fc(x), m.k), fc=nn.Linear(4, 4), k=k) for k in range(2)]
    assert ">×2<" not in fusescope.record(nn.Sequential(*blocks), torch.randn(3, 4)).to_svg(1, fused=True)


def test_the_views_that_a_linear_layer_saves_are_drawn_as_what_they_view():
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
    svg = fusescope.record(model, torch.randn(3, 2, 4), backward=True).to_svg("all", phase="both")
    assert ('class="edge write"' in svg, 'class="param"' in svg) == (False, False)
    assert any(text.split()[0] == "aten::t" and "weight" in text.split() for text in texts_by_node(svg).values())


def test_a_backward_picture_coloured_by_what_is_saved_does_not_ask_for_train():
    svg = step().to_svg(phase="backward", color_by="saved")
    assert ("only the forward pass saves" in svg, "--train" in svg) == (True, False)


def test_a_tensor_that_only_the_fused_graph_has_keeps_the_names_of_its_axes():
    class Flattened(nn.Linear):
        def forward(self, x):
            return torch.addmm(self.bias, x.view(-1, 8), self.weight.t()).view(2, 5, 24).relu()

    svg = fusescope.record(Flattened(8, 24), torch.randn(2, 5, 8), dims="batch,seq").to_svg("all", fused=True)
    assert "linear + relu" in svg
    assert "batch·seq×24" in svg
    assert "10×24" not in svg


def test_axis_names_go_on_after_a_fused_op_that_no_kernel_runs():
    def gated(width):
        layers = {"a": nn.Linear(8, width), "b": nn.Linear(8, width), "down": nn.Linear(width, 8)}
        return Body(lambda m, x: m.down(nn.functional.silu(m.a(x)) * m.b(x)), **layers)

    recording = fusescope.record(nn.Sequential(gated(12), gated(20)).eval(), torch.ones(2, 7, 8), dims="batch,seq")
    svg = recording.to_svg("all", fused=True)
    assert ">batch×seq×24<" in svg
    assert ">batch×seq×40<" in svg


def test_a_closed_layer_drawn_both_ways_has_its_forward_result():
    block = Body(lambda m, x: x + m.fc(x) * m.gain.sqrt(), fc=nn.Linear(8, 8))
    block.gain = nn.Parameter(torch.ones(8))
    recording = fusescope.record(nn.Sequential(block), torch.ones(4, 8), backward=True)
    texts = re.findall(r">([^<>]+)</text>", recording.to_svg(1, phase="both"))
    assert next(text for text in texts[texts.index("Body") :] if text in ("4×8", "[8]")) == "4×8"
