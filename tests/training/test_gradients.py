"""The norms of gradients are torch's, whatever else a training loop does with them."""

import copy
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import Body
from torch import nn
from torch.utils.checkpoint import checkpoint

import fusescope

X = torch.linspace(-1, 2, 12).view(3, 4)


def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 1))


def norms_of(model):
    return {name: pytest.approx(each.grad.norm().item(), rel=1e-4) for name, each in model.named_parameters()}


def expected(model):
    (twin := copy.deepcopy(model))(X).sum().backward()
    return norms_of(twin)


def reported(recording):
    return {each["parameter"]: each["norm"] for each in recording.to_dict()["gradients"]}


def test_an_earlier_gradient_is_left_out_and_put_back():
    wanted = expected(model := net())
    for each in model.parameters():
        each.grad = torch.full_like(each, torch.nan)
    assert reported(fusescope.record(model, X, backward=True, stats=True)) == wanted
    assert all(each.grad.isnan().all() for each in model.parameters())


def test_an_earlier_call_under_autocast_hides_no_weight():
    model = net()
    with torch.autocast("cpu"):
        wanted = expected(model)
        model(X)
        assert reported(fusescope.record(model, X, backward=True, stats=True, repeat=2)) == wanted


@pytest.mark.parametrize("turn", [torch.t, lambda w: w.t().contiguous(), lambda w: w.chunk(2)[0].t()])
def test_a_view_of_a_weight_that_the_model_keeps_passes_on_its_gradient(turn):
    model = Body(lambda m, x: (x @ m.turned).sin(), weight=nn.Parameter(torch.ones(2, 4)))
    model.turned = turn(model.weight)
    found = reported(fusescope.record(model, X, backward=True, stats=True))
    model(X).sum().backward()
    assert found == norms_of(model)


def test_a_reentrant_checkpoint_on_an_input_with_a_history_says_what_to_do():
    model = Body(lambda m, x: m.head(checkpoint(torch.sin, x, use_reentrant=True)), head=nn.Linear(4, 1))
    with pytest.raises(fusescope.Error, match="detach"):
        fusescope.record(model, nn.Linear(4, 4)(X), backward=True)


def drop(parameter):
    parameter.grad = None


def zero(parameter):
    parameter.grad.zero_()


@pytest.mark.parametrize("hook", [drop, zero])
def test_a_gradient_is_measured_before_its_hooks(hook):
    wanted = expected(model := net())
    for each in model.parameters():
        each.register_post_accumulate_grad_hook(hook)
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        model(X).sum().backward()
    assert reported(recorder.recording) == wanted
    assert list(model[0].weight._post_accumulate_grad_hooks.values()) == [hook]


@pytest.mark.parametrize("in_closure", [False, True])
def test_the_norm_is_that_of_the_last_step_and_not_of_a_later_backward_pass(in_closure):
    optimizer = torch.optim.SGD((model := net()).parameters(), lr=0.1)

    def closure():
        optimizer.zero_grad()
        model(X).sum().backward()

    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        for _ in range(2):
            optimizer.step(closure if in_closure else closure())
        used = [each.grad.clone() for each in model.parameters()]
        model(X * 5).sum().backward()
    for each, gradient in zip(model.parameters(), used, strict=True):
        each.grad = gradient
    assert reported(recorder.recording) == norms_of(model)


@pytest.mark.filterwarnings("ignore:.*NaN")
def test_a_nan_in_an_optimizer_is_told_by_what_is_known_of_it():
    optimizer = torch.optim.Adam((model := net().half()).parameters(), foreach=True)

    def told():
        with fusescope.Recorder(model, backward=True, stats=True) as recorder:
            (model(X.half()).sum() * 0).backward()
            optimizer.step()
        return " ".join(recorder.recording.table().split())

    weights = copy.deepcopy(model.state_dict())
    assert ("made by _foreach" in (text := told()), ", given" in text) == (True, False)
    model.load_state_dict(weights)
    optimizer.state[model[0].weight]["exp_avg"].fill_(torch.nan)
    assert "in a tensor without a name that is read by _foreach" in told()


@pytest.mark.filterwarnings("ignore:The backward pass stops")
def test_the_history_of_another_tensor_that_the_model_keeps_is_left_to_its_owner():
    source = torch.ones(4, requires_grad=True)
    model = Body(lambda m, x: m.linear(x) + m.memory, linear=nn.Linear(4, 4), memory=torch.zeros(3, 4))
    model.memory[0] = source
    assert "computed earlier and kept" in str(fusescope.record(model, X, backward=True, repeat=2).to_dict()["notes"])
    model.memory.sum().backward()
    assert source.grad.tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore:.*NaN")
def test_a_gradient_that_is_not_finite_is_reported_though_its_step_was_skipped():
    optimizer, scaler = torch.optim.Adam((model := net()).parameters()), torch.amp.GradScaler("cpu")
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        for factor in (1, torch.nan):
            optimizer.zero_grad()
            scaler.scale(model(X).sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
    assert {each["finite"] for each in recorder.recording.to_dict()["gradients"]} == {False}


def test_an_optimizer_that_clips_and_calls_another_keeps_the_norm():
    class Clipping(torch.optim.SGD):
        def step(self):
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            inner.step()

    wanted = expected(model := net())
    inner, outer = torch.optim.SGD(model.parameters()), Clipping(model.parameters())
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        model(X).sum().backward()
        outer.step()
    assert reported(recorder.recording) == wanted


def test_a_gradient_that_is_assigned_anew_is_measured_anew():
    optimizer = torch.optim.SGD(parameters := list((model := net()).parameters()), lr=0.1)
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        for factor in (1, 10):
            for each, gradient in zip(
                parameters, torch.autograd.grad(model(X).sum() * factor, parameters), strict=True
            ):
                each.grad = gradient
            optimizer.step()
    assert reported(recorder.recording) == norms_of(model)


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_loss_that_was_not_computed_is_pointed_out(has_labels):
    def body(m, x):
        logits = m.fc(x)
        return types.SimpleNamespace(loss=logits.sum() if has_labels else None, logits=logits)

    recording = fusescope.record(Body(body, fc=nn.Linear(4, 4)), torch.ones(4), backward=True)
    assert any("no loss" in note for note in recording.to_dict()["notes"]) != has_labels


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, gradient: gradient * 2)


@pytest.mark.parametrize("first", [torch.sin, Doubling.apply], ids=["an op", "a function"])
def test_the_backward_pass_goes_through_the_work_of_other_threads(first):
    def body(m, x):
        with ThreadPoolExecutor(1) as pool:  # Its nodes are numbered from 0.
            return pool.submit(lambda y: m.last(first(y)), m.first(x)).result().tanh()

    model = Body(body, first=nn.Linear(4, 4), last=net())
    found = fusescope.record(model, X, backward=True, stats=True).to_dict()
    model(X).sum().backward()
    assert {each["parameter"]: each["norm"] for each in found["gradients"]} == pytest.approx(norms_of(model))
    assert not found["notes"]


def test_an_inputs_history_from_another_thread_can_still_be_used():
    x = (leaf := X.clone().requires_grad_()).exp()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fusescope.record, net(), x.exp().log(), backward=True).result()
    x.sum().backward()
    torch.testing.assert_close(leaf.grad, X.exp())


def test_an_inputs_history_is_safe_although_its_thread_takes_part_in_the_pass():
    def body(m, x):
        return m.student(x) - pool.submit(torch.no_grad()(m.teacher), x).result()

    with ThreadPoolExecutor(1) as pool:
        x = pool.submit(torch.exp, leaf := X.clone().requires_grad_()).result()
        fusescope.record(Body(body, student=net(), teacher=net()), x, backward=True)
    x.sum().backward()
    torch.testing.assert_close(leaf.grad, X.exp())
