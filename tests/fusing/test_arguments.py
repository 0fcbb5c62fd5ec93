"""A fused module binds its arguments as the model does, and raises for any that it was not made for."""

import contextlib
import copy
import enum
import functools
import gc
import io
import pickle
import types
import warnings

import numpy as np
import pytest
import torch
from calls import R, built, compare, net
from support import Body, error_of
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

import fusescope


def reloaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = [lambda module: module, copy.deepcopy, reloaded, lambda module: pickle.loads(pickle.dumps(reloaded(module)))]


class Affine(nn.Module):
    def forward(self, x, scale, shift=None, heat=1.0):
        return x * x.sigmoid() * scale / heat + (0 if shift is None else shift)


@pytest.mark.parametrize("copied", COPIES)
def test_arguments_are_bound_by_the_models_signature(copied):
    x, scale, shift = R(3, 4).unbind()
    fused = copied(fusescope.fuse(Affine(), (), {"shift": shift, "x": x, "scale": scale})[0])
    wanted = Affine()(x, scale, shift)
    for result in (fused(x, scale, shift), fused(x, shift=shift, scale=scale), fused(x, scale, shift, 1.0)):
        assert error_of(result, wanted) < 1e-6
    with pytest.raises(fusescope.Error, match="'shift' as a tensor"):
        fused(x, scale)
    with pytest.raises(fusescope.Error, match=r"'heat' as 1\.0, and is given 2\.0"):
        fused(x, scale, shift, heat=2.0)


class Mode(enum.Enum):
    A, B = 1, 2


class Scale:
    def __init__(self, by):
        self.by = by

    def apply(self, x):
        return x * self.by


def scaling(by):
    return lambda x, *, by=by: x * by


A, B = R(2, 8), R(2, 8)
OTHERS = {
    "the order of a dict": ({"a": A, "b": B}, {"b": B, "a": A}),
    "a NumPy number": (np.float64(1), np.float64(0.5)),
    "a dtype": (A, A.to(torch.uint8)),
    "a dtype in a list": ([A], [A.double()]),
    "the length of a list": ([A], [A, B]),
    "an int for a float": (1.0, 1),
    "a bool for an int": (1, True),
    "an enum": (Mode.A, Mode.B),
    "an object": (types.SimpleNamespace(heat=1), types.SimpleNamespace(heat=2)),
    "a set": ({1}, {2}),
    "a function": (torch.relu, torch.tanh),
    "a partial": (functools.partial(Scale(1).apply, x=1), functools.partial(Scale(1).apply, x=2)),
    "a partial's tensor": tuple(functools.partial(torch.add, torch.arange(2000) == at) for at in (900, 901)),
    "a closure's tensor": tuple((lambda held: lambda: held)(each) for each in (A, B)),
    "a partial's odd tensor": tuple(functools.partial(torch.add, each[:1, 1]) for each in (A, B)),
    "a method's object": (Scale(2).apply, Scale(3).apply),
    "a default by keyword": (scaling(2), scaling(3)),
    "a slice": (slice(1), slice(2)),
}


@pytest.mark.parametrize("case", OTHERS)
def test_any_other_argument_raises(case):
    example, other = OTHERS[case]
    model, x = net(lambda m, x, more: m.fc(x).relu()), R(4, 8)
    fused, _ = fusescope.fuse(model, (x, example))
    for module in (copied(fused) for copied in COPIES):
        assert error_of(module(x, example), model(x, example)) < 1e-6
        with pytest.raises(fusescope.Error, match="was fused with"):
            module(x, other)


def test_a_write_to_a_closures_tensor_is_followed_or_raises():
    model, x, shift = net(lambda m, x, steer: steer(m.fc(x).tanh())), R(4, 8), torch.zeros(8)

    def steer(y):
        return y + shift

    fused, _ = fusescope.fuse(model, (x, steer))
    kept = copy.deepcopy(fused)
    shift.fill_(1)
    assert error_of(fused(x, steer), model(x, steer)) < 1e-6
    with pytest.raises(fusescope.Error, match="checksum"):
        kept(x, steer)
    shift.data = shift * 5
    with pytest.raises(fusescope.Error, match="checksum"):
        fused(x, steer)


def test_a_write_to_a_folded_tensor_of_a_callable_raises():
    model, x = net(lambda m, x, scale: scale(m.fc(x))), R(4, 8)
    scale = functools.partial(torch.mul, other=(factors := R(8)))
    fused, report = fusescope.fuse(model, (x, scale))
    assert report["plan"]["fusions_run"] == 1
    factors.add_(1)
    with pytest.raises(fusescope.Error, match="checksum"):
        fused(x, scale)


def test_a_fused_module_is_one_graph_to_torch_compile():
    model, x = normed(), R(4, 8)
    compiled = torch.compile(fusescope.fuse(model, x)[0], backend="eager", fullgraph=True)
    assert error_of(compiled(x), model(x)) < 1e-5


def test_an_example_that_the_model_holds_too_stays_the_models():
    model, x, h = net(lambda m, x, h: m.fc(x + h).relu() + m.h0, h0=R(4, 8)), R(4, 8), R(4, 8)
    assert error_of(fusescope.fuse(model, (x, model.h0))[0](x, h), model(x, h)) < 1e-6


def test_an_input_that_is_written_may_not_overlap_another():
    fused, _ = fusescope.fuse(net(lambda m, a, b: m.fc(a.add_(1)).relu() + b), (R(4, 8), R(4, 8)))
    with pytest.raises(fusescope.Error, match="shares its memory"):
        fused(x := R(4, 8), x[:])


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_keeps_its_state_and_its_draws_alive(copied):
    def build():
        return net(lambda m, x: m.fc(x).relu() + m.count.add_(1) + torch.rand(8), count=torch.zeros(()))

    with pytest.warns(UserWarning, match="draws random numbers"):
        fused, _ = fusescope.fuse(built(build), R(4, 8))
    assert compare(copied(fused), build, [(R(4, 8),)] * 3) == 3


def normed():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 8)).eval()
    nn.init.normal_(model[1].running_mean)
    return model


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict(normed().state_dict()),
        lambda model: model[1].running_mean.add_(1),
        lambda model: model[0].weight.data.mul_(2),
    ],
)
def test_it_never_mixes_old_weights_with_new_ones(change):
    model, x = normed(), R(4, 8)
    fused, old = fusescope.fuse(model, x)[0], model(x)
    kept = copy.deepcopy(fused)
    change(model)
    with pytest.raises(fusescope.Error, match="weights have changed"):
        fused(x)
    assert error_of(kept(x), old) < 1e-5


def test_it_mixes_no_weights_once_a_wrapper_of_the_model_is_gone():
    model, x = normed(), R(4, 8)
    fused = fusescope.fuse(nn.Sequential(model, nn.Softmax(1)), x)[0]
    gc.collect()
    model.load_state_dict(normed().state_dict())
    with pytest.raises(fusescope.Error, match="weights have changed"):
        fused(x)


def test_folded_weights_are_freed_although_an_activation_outlives_the_model():
    model = normed()
    activation, storage = model[2], StorageWeakRef(model[0].weight.untyped_storage())
    fused = fusescope.fuse(model, R(4, 8))[0]
    del model
    gc.collect()
    assert storage.expired()
    assert activation(fused(R(4, 8))).shape == (4, 8)


@pytest.mark.parametrize("dynamic", [(), "batch"])
@pytest.mark.parametrize("copied", COPIES)
def test_arguments_may_have_the_names_that_fx_writes(copied, dynamic):
    rand = torch.rand

    class Named(nn.Linear):
        def forward(self, x, device=None, inf=2.0, nan=3.0, torch=None):
            y = super().forward(x).relu() + rand(8, device=x.device).floor()
            return y.masked_fill(x > 0, -float("inf")).exp() * inf + y.masked_fill(x < 0, float("nan")).isnan() * nan

    model, x = Named(8, 8).eval(), R(4, 8)
    with pytest.warns(UserWarning, match="random"):
        fused = fusescope.fuse(model, x, dims="batch", dynamic=dynamic)[0]
    assert error_of(copied(fused)(x), model(x)) < 1e-5
    assert error_of(copied(fused)(x, inf=2.0), model(x)) < 1e-5


@pytest.mark.parametrize("copied", COPIES)
def test_arguments_that_fx_renames_do_not_overwrite_each_other(copied):
    def model(H, h, max, max_1):
        return H - 2 * h + 3 * max - 5 * max_1

    fused = fusescope.fuse(model, tuple(torch.zeros(4) for _ in range(4)))[0]
    assert error_of(copied(fused)(*(inputs := R(4, 4))), model(*inputs)) < 1e-6


def test_the_input_that_is_written_is_known_whatever_the_order_of_keywords():
    def model(cache, a, b):
        return cache.add_(a * a.sigmoid()) + b

    fused, x = fusescope.fuse(model, (), {"b": R(4), "a": R(4), "cache": R(4)})[0], R(4)
    assert error_of(fused(torch.zeros(4), x, x), model(torch.zeros(4), x, x)) < 1e-6
    with pytest.raises(fusescope.Error, match="shares its memory"):
        fused(x, x, R(4))


def test_an_export_does_not_swap_keywords():
    class Wrapper(nn.Sequential):
        def forward(self, **inputs):
            return self[0](**inputs)

    inputs = {"scale": R(4), "x": R(4)}
    fused, ordered = fusescope.fuse(Affine(), (), inputs)[0], dict(reversed(inputs.items()))
    with pytest.raises(fusescope.Error, match="in this order, and skip none: x, scale, shift, heat"):
        torch.export.export(fused, (), inputs)
    for module, given in [(fused, ordered), (Wrapper(fused), inputs)]:
        assert error_of(torch.export.export(module, (), given).module()(**given), Affine()(**inputs)) < 1e-6


def test_state_that_was_fused_in_inference_mode_is_written_outside_it():
    def build():
        return net(lambda m, x: m.fc(x).relu() + m.count.add_(1), count=torch.zeros(()))

    model = built(build)
    with torch.inference_mode():
        fused = fusescope.fuse(model, R(4, 8))[0]
    assert compare(fused, build, [(R(4, 8),)] * 3) == 3


def test_weights_that_are_replaced_leave_it_with_all_of_the_old_ones():
    model, x = normed(), R(4, 8)
    fused, old = fusescope.fuse(model, x)[0], model(x)
    model.load_state_dict(normed().state_dict(), assign=True)
    assert error_of(fused(x), old) < 1e-5


@pytest.mark.parametrize("dynamic", [(), "batch"])
@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.fc(x.contiguous().sub_(0.5)).relu() + x,
        lambda m, x: m.fc(x.reshape(-1).mul_(2).view(-1, 8)).relu() + x,
        lambda m, x: m.fc(x).relu() + x.is_contiguous(),
    ],
)
def test_other_strides_give_the_models_result_or_raise(body, dynamic):
    model, x = net(body), R(8, 4)
    with warnings.catch_warnings(action="ignore"):
        fused, _ = fusescope.fuse(model, R(4, 8), dims="batch", dynamic=dynamic)
    assert error_of(fused(x.T.contiguous()), model(x.T.contiguous())) < 1e-6
    with contextlib.suppress(fusescope.Error, RuntimeError):
        assert error_of(fused(x.clone().T), model(x.clone().T)) < 1e-6


def test_strides_that_do_not_matter_are_not_checked():
    model, x = net(lambda m, x: m.fc(x.contiguous()).relu()), R(8, 4).T
    assert error_of(fusescope.fuse(model, R(4, 8))[0](x), model(x)) < 1e-6


def test_numbers_come_back_as_numbers():
    fused, _ = fusescope.fuse(net(lambda m, x: (m.fc(x).relu(), np.int64(4), np.float32(0.5), x.shape, "a")), R(4, 8))
    assert fused(R(4, 8))[1:] == (4, 0.5, (4, 8), "a")


def test_a_refusal_names_numpy_and_not_the_op_that_it_runs():
    with pytest.raises(fusescope.Error, match="out of torch, through numpy or tolist at test_arguments"):
        fusescope.fuse(Body(lambda m, x: x * float(x.numpy().max())), torch.ones(3))


@pytest.mark.parametrize("name", ["a b", "lambda"])
def test_a_keyword_that_no_signature_can_have_is_refused(name):
    with pytest.raises(fusescope.Error, match=f"The keyword '{name}' cannot be the name of an argument"):
        fusescope.fuse(lambda **given: given[name].relu(), (), {name: R(2)})


def test_a_model_on_the_meta_device_is_refused_for_its_lack_of_values():
    with pytest.raises(fusescope.Error, match="is a meta tensor, which holds no values"):
        fusescope.fuse(nn.Linear(4, 4, device="meta").eval(), torch.ones(2, 4, device="meta"))
