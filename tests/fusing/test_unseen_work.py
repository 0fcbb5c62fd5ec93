"""A model whose kernels write to memory without torch is refused, however little that shows on the example."""

import ctypes

import numpy as np
import pytest
import torch
from calls import R, net
from torch import nn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")


def seen_by_kernel(tensor):
    """Its memory, as a C++ extension gets it."""
    return np.ctypeslib.as_array(ctypes.cast(tensor.data_ptr(), ctypes.POINTER(ctypes.c_float)), tensor.shape)


def squared_into(target, source):
    seen_by_kernel(target)[:] = seen_by_kernel(source) ** 2
    return target


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_kernel_outside_torch_is_refused_even_if_it_does_not_show_on_the_example(dtype):
    def forward(x):
        copied = torch.empty_like(x)
        ctypes.memmove(copied.data_ptr(), x.data_ptr(), x.nbytes)
        return copied.relu() + x

    with pytest.raises(fusescope.Error, match=r"memory from empty_like at test_unseen_work.py:\d+ that no recorded op"):
        fusescope.fuse(forward, -torch.ones(10_000_000, dtype=dtype))  # So large that new memory holds zeros.


def test_empty_memory_that_reaches_no_result_is_no_obstacle():
    def forward(x):
        return torch.where(x.isfinite(), x.sin(), torch.empty_like(x))

    fused, _ = fusescope.fuse(forward, torch.randn(8))
    torch.testing.assert_close(fused(x := torch.randn(8)), x.sin())


def added_to(m, x, unseen):
    return unseen.add_(x)


def partly_set(m, x, unseen):
    unseen[0] = x[0]
    return unseen * x


def left_for_the_next_call(m, x, unseen):
    result = x + m.count
    m.count.add_(unseen)
    return result


@pytest.mark.parametrize("use", [added_to, partly_set, left_for_the_next_call])
def test_memory_that_is_filled_unseen_is_refused_however_it_is_used(use):
    def forward(m, x):
        harmless = torch.empty_like(x).copy_(x)
        unseen = x.new_empty(x.shape)
        ctypes.memset(unseen.data_ptr(), 0, unseen.nbytes)
        return use(m, harmless, unseen) + torch.empty(1).zero_()

    with pytest.raises(fusescope.Error, match="uses memory from new_empty at"):
        fusescope.fuse(net(forward, count=torch.zeros(2)), torch.ones(2))


@pytest.mark.parametrize(
    ("kernel", "example"),
    [
        (lambda x: squared_into(torch.zeros_like(x), x), torch.zeros(4, 8)),
        (lambda x: squared_into(torch.zeros_like(x), x + 3e-4), torch.zeros(4, 8)),
        (lambda x: squared_into(x.clone(), x), torch.ones(4, 8)),
    ],
)
def test_a_kernel_that_changes_next_to_nothing_on_the_example_is_refused(kernel, example):
    with pytest.raises(fusescope.Error, match="for other inputs: a later pass returns what the first one's ops do"):
        fusescope.fuse(net(lambda m, x: m.fc(kernel(x)).relu() + x), example)


def test_a_kernel_that_writes_to_an_input_is_refused():
    with pytest.raises(fusescope.Error, match="changes its input 'cache' without an op"):
        fusescope.fuse(lambda x, cache: squared_into(cache, x).relu(), (R(4, 8), torch.zeros(4, 8)))


@pytest.mark.parametrize("hidden", [-1e4, -1e9, torch.finfo().min, -torch.inf])
def test_masked_entries_of_the_result_hide_no_error_in_the_others(hidden):
    def forward(x):
        return (squared_into(torch.zeros_like(x), x) / 100 + x).masked_fill(torch.eye(4, 8).bool(), hidden)

    with pytest.raises(fusescope.Error, match="Replaying the unfused graph does not give"):
        fusescope.fuse(forward, R(4, 8))


def test_a_real_mask_of_zeros_is_tried_with_padding():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    with pytest.raises(fusescope.Error, match="fast_path=False"):  # That path gives zeros for the padding.
        fusescope.fuse(encoder, R(2, 6, 8), {"src_key_padding_mask": torch.zeros(2, 6)})


@pytest.mark.parametrize("dtype", [torch.float4_e2m1fn_x2, torch.bits8, torch.bits16])
def test_empty_memory_of_a_packed_type_may_be_filled_through_a_view(dtype):
    def forward(x):
        return torch.empty(8 // dtype.itemsize, dtype=dtype).view(torch.uint8).copy_(x) + 1

    fused, _ = fusescope.fuse(forward, torch.ones(8, dtype=torch.uint8))
    assert fused(torch.arange(8, dtype=torch.uint8)).tolist() == list(range(1, 9))
