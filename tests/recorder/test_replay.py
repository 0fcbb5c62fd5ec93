"""Replay and verification, against the models themselves."""

import random

import corpus
import pytest
import torch
from cases.fusion import Net, conv_bn, image
from support import Body, error_of
from torch import nn
from torch.nn import functional as F

import fusescope
from fusescope._native import Group, ProofRequest
from fusescope.fusing._proving import Proving


def proved(model, args, kwargs=None, rules=(), groups=(), **fields):
    """The report and the program, as the worker makes them."""
    request = ProofRequest(rules=list(rules), groups=[Group(name=name, ops=ops) for name, ops in groups], **fields)
    with torch.no_grad():
        return Proving(request).prove(model, args, kwargs or {}, True)


def check_verified(report):
    assert report["plan"]["replayed_exactly"]
    assert [each for each in report["candidates"] if each["runnable"] and not each["verified"]["passed"]] == []
    assert report["plan"]["verified"]["passed"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.corpus
def test_the_corpus_replays_bit_for_bit_and_its_default_plan_verifies(name):
    check_verified(proved(*corpus.build(name))[0])


@pytest.mark.parametrize("model_name", ["torchvision:mobilenet_v3_small", "transformers:GPT2LMHeadModel"])
def test_dropout_in_train_mode_replays_bit_for_bit(model_name):
    model, args, kwargs = corpus.build(model_name)
    state = torch.get_rng_state()
    check_verified(proved(model.train(), tuple(torch.cat([each, -each]) for each in args), kwargs)[0])
    assert torch.equal(torch.get_rng_state(), state)


def through_views(m, x):
    y = torch.zeros(4, 8, 8, 8)
    y[1:3] = x
    y.view(-1)[::3].mul_(2)
    x.data.add_(1)
    torch.add(x, 1, out=y[:2])
    m.count.add_(1)
    return y * m.count, x.long() // 2, (x > 0).any(), torch.view_as_complex(y.view(-1, 2)).conj()


def in_autocast(m, x):
    with torch.autocast("cpu", torch.bfloat16):
        return x @ x


@pytest.mark.parametrize("body", [through_views, in_autocast, lambda m, x: x * x.sum().item()])
def test_writes_and_thread_state_replay_and_leave_the_model_alone(body):
    model, (x,) = Body(body, count=torch.ones(())), image()
    before = x.clone()
    check_verified(proved(model, (x,))[0])
    assert torch.equal(x, before)
    assert model.count == 1


def test_a_pass_that_cannot_be_replayed_says_why():
    def body(m, x):
        y = x.sin()
        y.numpy()[0] = 7
        return y.cos()

    with pytest.raises(fusescope.Error, match=r"does not give.*Data left torch through .* at test_replay.py"):
        proved(Net(body), image())


def test_a_nan_on_one_side_fails_and_leaves_the_plan():
    def body(m, x):
        return ((x @ x).masked_fill(m.hidden, -torch.inf).softmax(-1) @ x).nan_to_num(5), x.sigmoid() * x

    model = Body(body, hidden=torch.ones(8, 8, dtype=torch.bool).triu())
    fused, report = fusescope.fuse(model, x := image()[0], rules=["attention", "silu"])
    assert {each["rule"]: (each["selected"], each["verified"]["passed"]) for each in report["candidates"]} == {
        "attention": (False, False),
        "silu": (True, True),
    }
    assert error_of(fused(x), model(x)) < 1e-6


def test_a_plan_that_fails_only_as_a_whole_is_bisected_to_its_culprit():
    def body(m, x):  # The sine magnifies the rounding of the second fold.
        return m.bn(m.conv(x)), (m.bn2(m.conv(x)) * 1e9).sin(), x.sigmoid() * x

    _, report = fusescope.fuse(conv_bn(body), image(), rules=["conv-bn", "silu"])
    assert [each["selected"] for each in report["candidates"]] == [True, False, True]
    assert "passes alone" in report["candidates"][1]["verified"]["note"]
    assert report["plan"]["verified"]["passed"]


def test_a_model_that_magnifies_its_own_rounding_a_little_passes_and_is_told_so():
    torch.manual_seed(0)
    verified = fusescope.fuse(conv_bn(lambda m, x: (m.bn(m.conv(x)) * 300).sin()), image())[1]["plan"]["verified"]
    assert verified["passed"]
    assert verified["error"] > 1e-4
    assert "the original is itself" in verified["note"]


def test_bfloat16_has_its_own_tolerance():
    model = conv_bn(lambda m, x: m.bn(m.conv(x))).bfloat16()
    [fold] = fusescope.fuse(model, image()[0].bfloat16())[1]["candidates"]
    assert fold["verified"]["passed"]
    assert 1e-4 < fold["verified"]["error"] < 2e-2
    assert fold["verified"]["error_float64"] < 1e-13


def random_network(seed):
    """Steps that each read one or two earlier results, all of shape [2, 8, 8, 8]."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    steps = [
        lambda m, a, b: m.bn(m.conv(a)),
        lambda m, a, b: m.conv(a),
        lambda m, a, b: m.bn(a),
        lambda m, a, b: m.valid(F.pad(a, [1] * 4)),
        lambda m, a, b: m.fc(a),
        lambda m, a, b: m.fc(a) * m.fc2(a).tanh(),
        lambda m, a, b: a @ m.fc.weight + m.fc.bias,
        lambda m, a, b: a * 0.7 - m.fc.bias,
        lambda m, a, b: a.relu(),
        lambda m, a, b: (a + b).relu_(),
        lambda m, a, b: a * a.sigmoid(),
        lambda m, a, b: 0.5 * a * (1 + torch.erf(a * 0.5**0.5)),
        lambda m, a, b: a * (a.pow(2).mean(-1, True) + 0.1).rsqrt(),
        lambda m, a, b: (a @ b.mT / 3).softmax(-1) @ b,
        lambda m, a, b: a.mul_(0.9),
        lambda m, a, b: (b[0].add_(0.1), a)[1],
        lambda m, a, b: a.transpose(2, 3),
        lambda m, a, b: F.dropout(a, 0.2, True),
    ]
    program = [(rng.choice(steps), max(0, i - rng.choice([0, 0, 0, 1, 2])), rng.randint(0, i)) for i in range(10)]

    def body(m, x):
        values = [x.clone()]
        for step, a, b in program:
            values.append(step(m, values[a], values[b]))
        return values[-1], values[seed % 10]

    layers = {"conv": nn.Conv2d(8, 8, 3, padding=1), "valid": nn.Conv2d(8, 8, 3), "bn": nn.BatchNorm2d(8)}
    return Net(body, fc=nn.Linear(8, 8), fc2=nn.Linear(8, 8, bias=False), **layers), rng


@pytest.mark.parametrize("seed", range(60))
def test_any_subset_of_the_candidates_of_a_random_network_computes_the_same(seed):
    model, rng = random_network(seed)
    args = image()
    with torch.no_grad():
        ops = [node["id"] for node in fusescope.record(model, args).to_dict()["nodes"] if node["kind"] == "op"]
    start = rng.randrange(len(ops))
    groups = [("picked", sorted(set(rng.choices(ops[start : start + 6], k=3))))]
    report, _ = proved(model, args, groups=groups)
    check_verified(report)

    plan = set()
    for candidate in rng.sample(report["candidates"], len(report["candidates"])):
        fits = plan.issuperset(candidate["needs"]) and plan.isdisjoint(candidate["alternatives"])
        if candidate["status"] == "legal" and fits and rng.random() < 0.8:
            plan.add(candidate["id"])
    keys = {report["candidates"][each]["key"] for each in plan}
    report, program = proved(model, args, groups=groups, plan=keys, save=True, channels_last=False)
    _, converted = proved(model, args, groups=groups, plan=keys, save=True, channels_last=True)
    assert {each["id"] for each in report["candidates"] if each["selected"]} == plan
    (other,) = image()
    results = []
    for module in (model, program.guarded_module(), converted.guarded_module()):
        torch.manual_seed(1)
        with torch.no_grad():
            results.append(module(other))
    assert error_of(results[1], results[0]) < 1e-4
    assert error_of(results[2], results[0]) < 1e-4
    assert [each.stride() for each in results[2]] == [each.stride() for each in results[1]]


def by_memory_order(m, x):
    y = m.conv(x)
    same = y.relu_()
    flat = y.view(-1)
    flat[::5].zero_()
    same.add_(1)
    return flat, m.conv(y).as_strided((7,), (3,)), m.conv(same).permute(0, 2, 3, 1)


def test_channels_last_is_hidden_from_views_writes_and_the_caller():
    model, args, (other,) = conv_bn(by_memory_order), image(), image()
    converted = proved(model, args, save=True, channels_last=True)[1].guarded_module()
    assert torch.ops.aten.clone.default in [node.target for node in converted.graph.nodes]
    assert error_of(converted(other), model(other)) < 1e-5
    assert [each.stride() for each in converted(other)] == [each.stride() for each in model(other)]


@pytest.mark.filterwarnings("error:No complete tensor")
@pytest.mark.parametrize("model_name", ["torchvision:mobilenet_v2", "torchvision:mobilenet_v3_small"])
def test_a_convolutional_network_stays_channels_last_until_its_head(model_name):
    model, (x,), _ = corpus.build(model_name)
    converted = proved(model, (x,), save=True, channels_last=True)[1].guarded_module()
    assert [node.target for node in converted.graph.nodes].count(torch.ops.aten.clone.default) == 1
    torch.export.save(torch.export.export(converted, (x,)), "fused.pt2")
    assert error_of(torch.export.load("fused.pt2").module()(-x), model(-x)) < 1e-4
