"""What changed between two recordings."""

import copy
import json
from xml.etree import ElementTree

import corpus
import pytest
import torch
from cases.fusion import conv_bn, image
from support import Body, run
from torch import nn

import fusescope


def diff(before, after, args, kwargs=None):
    for name, model in (("before", before), ("after", after)):
        fusescope.record(model, args, kwargs).save(name + ".fsr")
    return json.loads(run("diff", "before.fsr", "after.fsr", "--json").stdout)


def changes(found):
    return [(each["change"], each["name"], each["layer"]) for each in found["changes"]]


def stack():
    return nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(8, 8), nn.ReLU())))


def test_other_weights_are_no_difference():
    assert diff(stack(), stack(), image())["identical"]
    assert "No differences" in run("diff", "before.fsr", "after.fsr").stdout


@pytest.mark.parametrize("position", [0, 3, 8])
def test_one_inserted_layer_is_one_insertion_though_later_paths_move(position):
    longer = stack().insert(position, nn.LayerNorm(8))
    found = diff(stack(), nn.Sequential(*longer), image())
    assert changes(found) == [("added", "LayerNorm", str(position))]
    assert (found["ops_added"], found["delta"]["parameters"]) == (1, 16)
    assert changes(json.loads(run("diff", "after.fsr", "before.fsr", "--json").stdout)) == [
        ("removed", "LayerNorm", str(position))
    ]


def test_a_wider_layer_has_its_cost_delta_and_a_picture():
    found = diff(nn.Sequential(nn.Linear(8, 2)), nn.Sequential(nn.Linear(8, 3)), image())
    assert changes(found) == [("changed", "aten::linear", "0")]
    assert (found["delta"]["flops"], found["delta"]["parameters"]) == (2 * 128 * 8, 9)
    run("diff", "before.fsr", "after.fsr", "-o", "diff.svg")
    assert "changed" in "".join(ElementTree.parse("diff.svg").getroot().itertext()).lower()


def test_eval_against_train():
    first, second = (conv_bn(lambda m, x: m.bn(m.conv(x))) for _ in range(2))
    found = diff(first, second.train(), image())
    assert changes(found) == [("added", "aten::add_", "bn"), ("changed", "aten::batch_norm", "bn")]
    assert "training" in found["changes"][1]["detail"]


def test_eager_against_sdpa_attention():
    (eager, _, inputs), (sdpa, _, _) = (
        corpus.build("transformers:BertForMaskedLM", attn_implementation=kind) for kind in ("eager", "sdpa")
    )
    with torch.no_grad():
        found = diff(eager, sdpa, (), inputs)
    inside = [each for each in changes(found) if "encoder" in each[2]]
    assert all(layer.endswith("attention.self") for _, _, layer in inside)
    assert [name for change, name, _ in inside if change == "added"] == ["aten::scaled_dot_product_attention"] * 2
    assert sum((change, name) == ("removed", "aten::matmul") for change, name, _ in inside) == 4
    assert found["delta"]["flops"] == 0


MISTAKES = {
    "another layer": (lambda m, x: m.a(x), lambda m, x: m.b(x), "reads 'b.weight' in place of 'a.weight'"),
    "another order": (lambda m, x: m.b(m.a(x)), lambda m, x: m.a(m.b(x)), "reads 'b.weight' in place of 'a.weight'"),
    "another parameter": (lambda m, x: x * m.p + m.q, lambda m, x: x * m.p + m.p, "reads 'p' in place of 'q'"),
    "an unread parameter": (lambda m, x: x * m.p, lambda m, x: x * m.q, "reads 'q' in place of 'p'"),
    "a parameter on the other side": (lambda m, x: x[0] - m.p, lambda m, x: m.p - x[0], "reads 'p' in place of select"),
    "a converted literal": (
        lambda m, x: x * torch.tensor(2).to(x),
        lambda m, x: x * torch.tensor(3).to(x),
        "reads tensor([3]) in place of tensor([2])",
    ),
    "another part": (lambda m, x: -x.chunk(2)[0], lambda m, x: -x.chunk(2)[1], "reads result 1 of chunk"),
    "other keys": (
        lambda m, x: {"a": x.exp(), "b": x.sin()},
        lambda m, x: {"b": x.exp(), "a": x.sin()},
        "the pass returns sin at",
    ),
    "another literal": (
        lambda m, x: x * torch.tensor(2.0),
        lambda m, x: x * torch.tensor(3.0),
        "reads tensor([3]) in place of tensor([2])",
    ),
    "another number assigned": (
        lambda m, x: (y := x.exp(), y.__setitem__(x > 0, 1.0))[0],
        lambda m, x: (y := x.exp(), y.__setitem__(x > 0, 2.0))[0],
        "reads tensor([2]) in place of tensor([1])",
    ),
    "another output": (
        lambda m, x: (h := x.exp(), h.sin())[1],
        lambda m, x: (h := x.exp(), h.sin())[0],
        "the pass returns exp at",
    ),
    "one more output": (
        lambda m, x: (h := x.exp(), h.sin())[0],
        lambda m, x: (h := x.exp(), h.sin()),
        "the pass also returns sin at",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_same_ops_on_other_tensors_differ(name):
    def model(body):
        layers = {"a": nn.Linear(8, 8), "b": nn.Linear(8, 8)}
        return Body(body, **layers, p=nn.Parameter(torch.ones(8)), q=nn.Parameter(torch.ones(8)))

    before, after, detail = MISTAKES[name]
    found = diff(model(before), model(after), torch.ones(4, 8))
    assert not found["identical"]
    assert found["changes"][0]["detail"].startswith(detail)


def test_the_order_of_a_dict_and_a_literal_from_the_data_are_no_difference():
    def named(x, order):
        return dict([("a", x / torch.tensor(x.max().item())), ("b", x.sin())][::order])

    before, after = fusescope.record(named, (torch.ones(2), 1)), fusescope.record(named, (torch.ones(2) * 3, -1))
    assert before.diff(after)["identical"]


def test_unknown_flops_are_not_compared_as_zero():
    x = torch.randn(4, 8)
    fusescope.record(torch.linalg.svdvals, x).save("a.fsr")
    fusescope.record(lambda x: torch.linalg.svdvals(x @ x.T), x).save("b.fsr")
    [row] = [line for line in run("diff", "a.fsr", "b.fsr").stdout.splitlines() if line.startswith("FLOPs")]
    assert row.split() == f"FLOPs unknown {2 * 4 * 4 * 8} + unknown +{2 * 4 * 4 * 8} of the known".split()
    assert json.loads(run("diff", "a.fsr", "b.fsr", "--json").stdout)["before"]["unknown_flops"] == 1


@pytest.mark.parametrize(
    ("plain", "other", "argument"),
    [
        (lambda x: x / 2, lambda x: torch.div(x, 2, rounding_mode="floor"), "rounding_mode"),
        (lambda x: x.round(), lambda x: x.round(decimals=2), "decimals"),
        (lambda x: x.var(1, False), lambda x: x.var(1, correction=2), "correction"),
    ],
)
def test_an_argument_that_only_one_overload_has_is_a_change(plain, other, argument):
    for pair in ((plain, other), (other, plain)):
        [change] = diff(*pair, torch.randn(4, 8))["changes"]
        assert argument in change["detail"]


def test_another_output_is_a_change_though_it_was_written_through_a_view():
    def both(x):
        y, z = x.clone(), x * 2
        y[0], z[1] = 0, 1
        return y, z

    assert not diff(lambda x: both(x)[0], lambda x: both(x)[1], torch.randn(4, 8))["identical"]
    assert diff(lambda x: both(x)[0], lambda x: both(x)[0], torch.randn(4, 8))["identical"]


def test_dropping_a_none_from_the_outputs_changes_nothing():
    assert diff(lambda x: (None, x.sin(), x.cos()), lambda x: (x.sin(), x.cos()), torch.randn(4))["identical"]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (lambda x, a, b: (a, None, b), lambda x, a, b: (a, x, b), "also returns"),
        (lambda x, a, b: {"h": [a], "att": [b]}, lambda x, a, b: {"h": [a, x], "att": [b]}, "also returns"),
        (lambda x, a, b: {"p": [None, a], "q": [b]}, lambda x, a, b: {"q": [a], "p": [b]}, "in place of"),
    ],
)
def test_outputs_are_paired_within_their_own_list(before, after, said):
    models = [lambda x, each=each: each(x, x.sin(), x.cos()) for each in (before, after)]
    [change] = diff(*models, torch.randn(4))["changes"]
    assert said in change["detail"]


def test_inputs_go_by_their_names():
    q, k = torch.ones(2), torch.ones(2)
    first = fusescope.record(lambda q, k: q - k, (), {"q": q, "k": k})
    assert first.diff(fusescope.record(lambda q, k: q - k, (), {"k": k, "q": q}))["identical"]
    assert not first.diff(fusescope.record(lambda q, k: k - q, (), {"k": k, "q": q}))["identical"]


def test_a_shared_layer_differs_from_two_of_its_kind():
    one, two = nn.Linear(8, 8), nn.Linear(8, 8)
    [change] = diff(nn.Sequential(one, two), nn.Sequential(one, one), image())["changes"]
    assert change["detail"] == "reads '0.weight' in place of '1.weight'"


def test_an_unused_layer_hides_no_swap():
    before = Body(lambda m, x: m.b(m.a(x)), a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    after = Body(lambda m, x: m.a(m.b(x)), a=nn.Linear(8, 8), b=nn.Linear(8, 8), spare=nn.Identity())
    assert not diff(before, after, image())["identical"]


def test_the_same_layers_go_by_their_paths():
    def dilated(*steps):
        return nn.Sequential(*(nn.Conv1d(4, 4, 3, padding=step, dilation=step) for step in steps))

    found = diff(dilated(1, 2, 4, 8), dilated(2, 4, 8, 16), torch.ones(1, 4, 9))
    assert changes(found) == [("changed", "aten::conv1d", str(place)) for place in range(4)]
    assert all("dilation" in each["detail"] for each in found["changes"])


def test_a_changed_op_hides_no_changed_output():
    found = diff(lambda x: (x.sin() * 2, x.cos()), lambda x: (x.sin() * 3, x.cos())[::-1], image())
    assert ["returns cos" in each["detail"] for each in found["changes"]] == [False, True]


def test_other_names_for_the_same_inputs_are_no_difference():
    x, y = torch.ones(2), torch.ones(2)
    first = fusescope.record(lambda x, y: x - y, (x, y))
    assert first.diff(fusescope.record(lambda w, x: w - x, (x, y)))["identical"]
    first = fusescope.record(lambda q, k: q - k, (), {"q": x, "k": x})
    assert first.diff(fusescope.record(lambda q, k: q - k, (), {"k": x, "q": x}))["identical"]


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        (lambda a, mask, b: a - b, lambda a, b, positions: a - b, True),
        (lambda a, mask, b: a - b, lambda a, b, positions: b - a, False),
        (lambda x: x.sin(), lambda mask, image: image.sin(), True),
        (lambda x, y: x - y, lambda w, x: x - w, False),
        (lambda x, y: x - y, lambda p, q: q - p, False),
        (lambda q, k, mask: (q - k) * mask, lambda k, q, keep: (q - q) * keep, False),
        (lambda x, y: x - y, lambda a, b, c: a - a, False),
    ],
)
def test_inputs_that_were_added_or_renamed_are_no_change_of_an_op(before, after, is_same):
    first, second = (
        fusescope.record(each, tuple(torch.ones(2) for _ in range(each.__code__.co_argcount)))
        for each in (before, after)
    )
    assert first.diff(second)["identical"] == is_same


def test_an_op_that_reads_another_input_is_the_only_change():
    x, y, z = (torch.ones(2) for _ in range(3))
    first = fusescope.record(lambda x, y: (x.sin(), y.cos(), y.tan()), (x, y))
    second = fusescope.record(lambda a, b, c: (a.sin(), a.cos(), b.tan()), (x, y, z))
    assert changes(first.diff(second)) == [("changed", "aten::cos", None)]


def test_a_models_state_is_no_difference():
    def scaled(by):
        model = Body(lambda m, x: x * m.scale.to(torch.float64) * m.heat, heat=torch.tensor(by))
        model.register_buffer("scale", torch.tensor(by))
        return model

    assert diff(scaled(1.0), scaled(2.0), image())["identical"]


def offloaded(layer):
    """Its weights rest on `meta`, and each call gets copies."""
    weights = {name: each.detach() for name, each in layer.named_parameters()}

    def put(convert):
        layer._parameters.update({name: nn.Parameter(convert(each)) for name, each in weights.items()})

    layer.register_forward_pre_hook(lambda *_: put(lambda each: each * 1))
    layer.register_forward_hook(lambda *_: put(lambda each: each.to("meta")))
    put(lambda each: each.to("meta"))
    return layer


@pytest.mark.parametrize("changed", ["token", "layer.weight"])
def test_a_changed_weight_is_named_where_layers_are_offloaded(changed):
    def build():
        torch.manual_seed(0)
        return Body(
            lambda m, x: m.layer(torch.cat([m.token.repeat(2, 1), x])),
            token=nn.Parameter(torch.ones(1, 4)),
            layer=nn.Linear(4, 4),
        )

    (other := build()).get_parameter(changed).data.mul_(2)
    offloaded(other.layer)
    assert fusescope.compare(build(), other, torch.ones(3, 4))["first_divergence"]["weight"] == changed


def test_inputs_are_not_moved_to_where_offloaded_weights_rest():
    layer = nn.Linear(4, 4)
    assert fusescope.compare(layer, offloaded(copy.deepcopy(layer)), torch.ones(3, 4))["first_divergence"] is None


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("wrap", "own"),
    [(nn.DataParallel, 0), (nn.Sequential, 0), (lambda net: Body(lambda m, x: m.net(x).sum(), net=net), 1)],
)
def test_a_wrapper_is_one_change_beside_its_own_ops(wrap, own, swapped):
    found = diff(*(stack(), wrap(stack()))[:: -1 if swapped else 1], image())
    assert (found["ops_added"], found["ops_removed"])[:: -1 if swapped else 1] == (own, 0)
    assert (len(found["changes"]), found["ops_changed"]) == (1 + own, 0)


def test_a_model_that_holds_a_large_sequential_is_no_wrapper_of_one():
    layers = {"stem": nn.Linear(8, 8), "stack": stack(), "head": nn.Tanh()}
    model = Body(lambda m, x: m.head(m.stack(m.stem(x))), **layers)
    found = diff(model, nn.Sequential(*layers.values()), image())
    assert (found["ops_added"], found["ops_removed"]) == (0, 0)
