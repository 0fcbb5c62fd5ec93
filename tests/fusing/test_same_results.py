"""Masks, NaNs and infinities: a fusion gives the model's result, or has a caveat."""

import math
import warnings

import pytest
import torch
from calls import R
from support import Body
from torch import nn
from torch.nn import functional as F

import fusescope

FILLS = [-1e9, -1e30, torch.finfo(torch.float32).min]
MASKINGS = {
    "masked_fill": lambda scores, keep, fill: scores.masked_fill(~keep, fill),
    "in place": lambda scores, keep, fill: scores.masked_fill_(keep == 0, fill),
    "where": lambda scores, keep, fill: torch.where(keep, scores, fill),
    "added": lambda scores, keep, fill: scores + (~keep) * fill,
}


def fused_with_warnings(model, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fused, report = fusescope.fuse(model, args)
    assert report["plan"]["fusions_run"]
    return fused, " ".join(str(each.message) for each in caught)


def attention(masking, fill):
    return Body(lambda m, q, k, v, keep: MASKINGS[masking](q @ k.mT / 4, keep, fill).softmax(-1) @ v)


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("masking", MASKINGS)
def test_left_padding_gives_the_models_result(masking, fill):
    model, qkv, everything = attention(masking, fill), R(3, 2, 2, 6, 16).unbind(), torch.ones(2, 1, 6, 6).bool()
    fused, _ = fused_with_warnings(model, (*qkv, everything))
    keep = everything.tril() & (torch.arange(6) >= 2)
    torch.testing.assert_close(fused(*qkv, keep), model(*qkv, keep), atol=1e-3, rtol=0)


@pytest.mark.parametrize("fill", [-1e9, -math.inf])
@pytest.mark.parametrize("masking", ["masked_fill", "where"])
def test_a_nan_in_a_masked_key_is_hidden_or_warned_of(masking, fill):
    model, (q, k, v), keep = attention(masking, fill), R(3, 1, 2, 32, 8).unbind(), torch.arange(32)[None] < 20
    fused, said = fused_with_warnings(model, (q, k, v, keep))
    k[:, :, 20:] = math.nan
    assert model(q, k, v, keep).isfinite().all()
    assert fused(q, k, v, keep).isfinite().all() or "masked key" in said


ACTIVATIONS = [F.relu, F.relu6, F.hardtanh, F.hardsigmoid, F.hardswish, F.leaky_relu, F.gelu, F.silu, F.sigmoid, F.tanh]
LAYERS = {
    "conv": lambda act: Body(lambda m, x: act(m.layer(x)), layer=nn.Conv2d(4, 4, 1)),
    "conv and add": lambda act: Body(lambda m, x: act(m.layer(x) + x), layer=nn.Conv2d(4, 4, 1)),
    "linear": lambda act: Body(lambda m, x: act(m.layer(x)), layer=nn.Linear(8, 8)),
}
SPELLED = {
    "silu": lambda m, x: x * x.sigmoid(),
    "gelu": lambda m, x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
    "tanh gelu": lambda m, x: 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "rms-norm": lambda m, x: x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt(),
    "layer-norm": lambda m, x: (x - x.mean(-1, True)) / (x.var(-1, False, True) + 1e-5).sqrt(),
}
MODELS = {f"{name}, {act.__name__}": make(act) for name, make in LAYERS.items() for act in ACTIVATIONS}
MODELS |= {name: Body(body) for name, body in SPELLED.items()}


@pytest.mark.parametrize("name", MODELS)
def test_nan_and_infinity_come_out_as_they_did_or_there_is_a_warning(name):
    model = MODELS[name].eval()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fused, _ = fusescope.fuse(model, R(1, 4, 8, 8))
    said = " ".join(str(each.message) for each in caught)
    for value in (math.nan, math.inf, -math.inf):
        x = R(1, 4, 8, 8)
        x[0, 1, 2, 3] = value
        # torch's own gelu(inf) is NaN in one layout and inf in another, so the two count as one.
        got, wanted = (each(x).nan_to_num(1e9, 1e9, 1e9) for each in (fused, model))
        assert "NaN" in said or torch.allclose(got, wanted, atol=1e-5), value


def test_a_fusion_that_holds_for_the_example_mask_alone_says_so():
    """Rows that -inf masks whole are NaN in the model, and zero in torch's kernel."""
    model, qkv = attention("masked_fill", -math.inf), R(3, 2, 2, 6, 16).unbind()
    assert "all masked" in fused_with_warnings(model, (*qkv, torch.ones(2, 1, 6, 6).bool()))[1]


def test_a_row_that_a_sum_and_a_fill_mask_between_them_is_right_or_warned_of():
    future = torch.ones(4, 4).bool().triu(1)
    model = Body(lambda m, q, k, v, pad: (q @ k.mT + pad).masked_fill(future, -1e9).softmax(-1) @ v)
    qkv, pad = R(3, 1, 2, 4, 8).unbind(), torch.tensor([-1e9, 0, 0, 0]).view(1, 1, 1, 4)
    fused, said = fused_with_warnings(model, (*qkv, torch.zeros_like(pad)))
    torch.testing.assert_close(fused(*qkv, pad)[:, :, 1:], model(*qkv, pad)[:, :, 1:])
    assert "the filled keys get no weight" in said


def test_a_finite_fill_in_float16_is_warned_of():
    model = Body(lambda m, q, k, v, hide: (q @ k.mT).float().masked_fill(hide, -1e9).softmax(-1).half() @ v)
    recording = fusescope.record(model, (*R(3, 1, 2, 4, 8).half().unbind(), torch.eye(4).bool()))
    [candidate] = recording.fusions("attention")["candidates"]
    assert "masked whole gives zeros" in candidate["caveat"]


def test_a_shallow_fill_stays_above_a_deep_one():
    future = torch.ones(4, 4).bool().triu(1)
    model = Body(lambda m, q, k, v, pad: (q @ k.mT).masked_fill(future, -1e30).masked_fill(pad, -1e9).softmax(-1) @ v)
    args = (*R(3, 1, 2, 4, 8).unbind(), torch.tensor([True, False, False, False]).view(1, 1, 1, 4))
    torch.testing.assert_close(fused_with_warnings(model, args)[0](*args), model(*args))
