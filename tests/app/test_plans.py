"""Alternatives, groups and saved plans."""

import json
from pathlib import Path

import pytest
import torch
from cases.fusion import Net, conv_bn, image
from support import Graph, fuse, fuse_again, run
from torch import nn

import fusescope


def record(model, args):
    with torch.no_grad():
        fusescope.record(model, args).save("net.fsr")
    return Graph.export("net.fsr")


def ids(graph, *names):
    return ",".join(str(graph.op(name)["id"]) for name in names)


def chosen(candidates):
    return [(each["rule"], each["name"], len(each["ops"])) for each in candidates if each["selected"]]


def test_two_candidates_for_one_op_are_alternatives():
    model = Net(lambda m, x: (m.a(x) + m.b(x.sin())).relu(), a=nn.Conv2d(8, 8, 1), b=nn.Conv2d(8, 8, 1))
    first, second = fuse(model, image())[0]
    assert (first["alternatives"], second["alternatives"]) == ([1], [0])
    assert [first["selected"], second["selected"]].count(True) == 1
    assert "Alternatives" in run("fuse", "net.fsr").stdout


def test_the_plan_takes_the_alternative_that_saves_more():
    model = Net(lambda m, x: m.a(x).relu() @ m.b(x), a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    rivals = [each for each in fuse(model, image())[0] if each["alternatives"]]
    assert {each["rule"] for each in rivals} == {"linear-act", "sibling-linear"}
    assert [each["selected"] for each in sorted(rivals, key=lambda each: each["bytes_saved"])] == [False, True]


def test_a_rule_can_be_switched_off():
    record(conv_bn(lambda m, x: m.bn(m.conv(x)).relu()), image())
    assert [each["rule"] for each in fuse_again("--rules=-conv-act")[0]] == ["conv-bn"]
    assert "There is no rule called 'conv'" in run("fuse", "net.fsr", "--rules=-conv", status=2).stderr


def test_a_group_has_derived_inputs_and_outputs():
    def body(m, x, y):
        inner = m.conv(y)
        apart = x.flip(0)
        return (inner @ apart).cumsum(0), inner.roll(1)

    graph = record(conv_bn(body), image() + image())
    candidates, fused = fuse_again("--group", "mine=" + ids(graph, "conv2d", "matmul", "cumsum"))
    assert chosen(candidates) == [("group", "mine", 3)]
    assert fused.op_names == ["flip", "fusescope::group", "roll"]
    group, flipped = fused.op("fusescope::group"), fused.after[fused.op("flip")["id"]][0]["to"]
    operands = [edge["from"] for edge in fused.edges if edge["to"] == group["id"]]
    assert fused.field(operands[:3], "name") == [fused.nodes[fused.inputs[1]]["name"], "conv.weight", "conv.bias"]
    assert operands[3:] == [flipped]
    assert len(fused.after[group["id"]]) == 2
    assert group["parameters"] == 8 * 8 * 3 * 3 + 8
    assert group["flops"] == graph.op("conv2d")["flops"] + graph.op("matmul")["flops"]


def test_a_group_saves_no_memory():
    graph = record(Net(lambda m, x: x.repeat(1, 9, 1, 1).flip(0).sum(1)), image())
    run("fuse", "net.fsr", "--group", str(graph.layers[0]["id"]), "--save-plan", "plan.json")
    memory = json.loads(run("summary", "net.fsr", "--plan", "plan.json", "--json").stdout)["memory"]
    assert memory["peak_bytes_fused"] == memory["peak_bytes"] >= 18 * image()[0].nbytes


def test_groups_nest_but_do_not_overlap():
    graph = record(Net(lambda m, x: x.flip(0).roll(1).cumsum(0)), image())
    inner = ["--group", ids(graph, "flip", "roll")]
    candidates, fused = fuse_again("--group", str(graph.layers[0]["id"]), *inner)
    assert (candidates[0]["needs"], len(fused.ops)) == ([1], 1)
    assert "another group" in fuse_again(*inner, "--group", ids(graph, "roll", "cumsum"))[0][1]["reason"]


def written_between(m, x):
    y = x.flip(0)
    first = y.roll(1)
    y.view(-1).zero_()
    return first, y.cumsum(0)


def in_two_modes():
    model = conv_bn(lambda m, x: m.bn(m.conv(x)))
    model.bn.train()
    return model


@pytest.mark.parametrize(
    ("model", "ops", "words"),
    [
        (Net(lambda m, x: x.flip(0).roll(1).cumsum(0)), ["flip", "cumsum"], ["re-enters through roll"]),
        (in_two_modes(), ["conv2d", "batch_norm"], ["eval mode", "train mode"]),
        (Net(lambda m, x: x.flip(0).to("meta")), ["flip", "to"], ["on cpu", "on meta"]),
        (Net(written_between), ["roll", "cumsum"], ["zero_"]),
        (
            Net(lambda m, x: (torch.rand_like(x), torch.randn_like(x), torch.rand(1))),
            ["rand_like", "rand"],
            ["randn_like", "random"],
        ),
    ],
)
def test_a_refused_group_names_what_disagrees(model, ops, words):
    group = fuse_again("--group", ids(record(model, image()), *ops))[0][-1]
    assert (group["rule"], group["status"]) == ("group", "blocked")
    assert all(word in group["reason"] for word in words)


@pytest.mark.parametrize(("text", "said"), [("a=", "empty"), ("x", "not an id"), ("999", "not in the recording")])
def test_a_wrong_group_is_wrong_usage(text, said):
    record(Net(lambda m, x: x.sin()), image())
    assert said in run("fuse", "net.fsr", "--group", text, status=2).stderr


def blocks():
    return nn.Sequential(*(conv_bn(lambda m, x: m.bn(m.conv(x)).relu().flip(0).roll(1)) for _ in range(2)))


def test_a_saved_plan_fits_a_new_recording():
    group = "tail=" + ids(record(blocks(), image()), "flip", "roll")
    saved, _ = fuse_again("--rules=-conv-act", "--group", group, "--save-plan=plan.json")
    Path("plan.json").write_bytes(b"\xef\xbb\xbf" + Path("plan.json").read_bytes().replace(b"\n", b"\r\n"))

    model = blocks()
    model.register_forward_pre_hook(lambda _, args: args[0].cumsum(0))  # Every id moves.
    record(model, torch.randn(1, 8, 5, 5))
    assert chosen(fuse_again("--plan=plan.json")[0]) == chosen(saved) != []

    model[1].train()
    record(model, image())
    done = run("fuse", "net.fsr", "--plan=plan.json", "--json")
    assert "call model.eval()" in done.stderr
    assert len(chosen(json.loads(done.stdout)["candidates"])) == len(chosen(saved)) - 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is not a plan"),
        ("[" * 100000, "nested too deeply"),
        ('{"format": 2}', "format 2, and this fusescope reads up to format 1"),
        ('{"fusions": [{"rule": "conv-bn", "ops": [{"layer": 1}]}]}', "must be text"),
        ('{"fusions": [{"rule": "conv-bn", "ops": [{"layer": "a", "op": "b"}]}]}', "Nothing in plan.json fits"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_plan_is_refused(text, said):
    record(Net(lambda m, x: x.sin()), image())
    Path("plan.json").write_text(text)
    assert said in run("fuse", "net.fsr", "--plan=plan.json", status=1).stderr


def test_a_group_is_an_alternative_to_a_fusion_that_it_spoils_without_sharing_an_op():
    def body(m, x):  # Grouped with the cosine of the input, the sine of the weight is no constant.
        return m.bn(torch.conv2d(x.cos(), m.conv.weight.sin()))

    graph = record(conv_bn(body), image())
    [fold] = [each for each in fuse_again()[0] if each["rule"] == "conv-bn"]
    assert fold["selected"]
    candidates, fused = fuse_again("--group", ids(graph, "cos", "sin"))
    assert [each["rule"] for each in candidates if each["selected"]] == ["group"]
    assert candidates[-1]["alternatives"] == [fold["id"]]
    assert fused.op_names == ["fusescope::group", "conv2d", "batch_norm"]
