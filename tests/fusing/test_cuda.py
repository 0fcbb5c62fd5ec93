"""The same promises on a GPU. They are skipped where there is none."""

import pytest
import torch
from calls import R, applied, compiled
from support import error_of
from test_backend import Block, Classifier, padded
from test_same_results import attention
from torch import nn

import fusescope

pytestmark = [pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"), pytest.mark.filterwarnings("ignore")]


def on_gpu(tensors):
    return tuple(each.cuda() for each in tensors)


def test_folds_pass_although_tf32_is_on():
    layers = [each for _ in range(10) for each in (nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())]
    assert torch.backends.cudnn.allow_tf32
    report = fusescope.fuse(nn.Sequential(*layers).cuda().eval(), R(8, 64, 32, 32).cuda())[1]
    assert [each["verified"]["passed"] for each in report["candidates"] if each["rule"] == "conv-bn"] == [True] * 10
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2), (torch.float16, 5e-3)])
def test_left_padding_gives_the_models_result(dtype, tolerance):
    model, qkv = attention("masked_fill", torch.finfo(dtype).min), R(3, 2, 2, 32, 16).to("cuda", dtype).unbind()
    everything = torch.ones(2, 1, 32, 32, dtype=torch.bool, device="cuda")
    fused, _ = fusescope.fuse(model, (*qkv, everything))
    keep = everything.tril() & (torch.arange(32, device="cuda") >= 5)
    assert error_of(fused(*qkv, keep), model(*qkv, keep)) < tolerance


def test_the_back_end_takes_any_size_and_follows_the_weights():
    model = Block().cuda()
    fast = compiled(model)
    for size in [(2, 6), (3, 9), (5, 40), (1, 1)]:
        assert error_of(fast(*(args := on_gpu(padded(*size)))), model(*args)) < 1e-5
        model.load_state_dict(Block().state_dict())
    assert {"attention", "sibling-linear"} <= set(applied()[1])


def test_a_dynamic_module_takes_any_batch():
    model = Classifier().cuda()
    fused, report = fusescope.fuse(model, R(2, 3, 8, 8).cuda(), dims="batch", dynamic="batch")
    assert report["plan"]["fusions_run"]
    for batch in (1, 7):
        assert error_of(fused(x := R(batch, 3, 8, 8).cuda()), model(x)) < 2e-3
