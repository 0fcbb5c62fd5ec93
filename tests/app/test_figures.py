"""Costs that shapes alone do not give. The expected values are arithmetic, or what the plain model has."""

import pytest
import torch
from support import Body, Graph
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.mkldnn import to_mkldnn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
R = torch.randn


def summary(model, *args, **kwargs):
    with torch.no_grad():
        return fusescope.record(model, args, kwargs).summary()


def flops(model, *args, **kwargs):
    total = summary(model, *args, **kwargs)["total"]
    return None if total["unknown_flops"] else total["flops"]


def notes(model, *args):
    return " ".join(fusescope.record(model, args).to_dict()["notes"])


def ring(layout):
    nodes = torch.arange(2000)
    return (
        torch.sparse_coo_tensor(torch.stack([nodes, nodes.roll(1)]), torch.ones(2000))
        .coalesce()
        .to_sparse(layout=layout)
    )


def test_vmap_counts_each_index():
    x, weights = R(3, 8), R(5, 4, 8)
    assert flops(lambda x, w: torch.vmap(lambda each: F.linear(x, each))(w), x, weights) == 5 * 2 * 3 * 4 * 8
    assert flops(torch.vmap(torch.vmap(torch.dot), in_dims=(0, None)), weights, R(4, 8)) == 5 * 4 * 2 * 8
    assert flops(torch.vmap(nn.Conv1d(2, 3, 4, bias=False)), R(7, 1, 2, 5)) == 7 * 2 * (3 * 2) * (2 * 4)
    assert summary(torch.vmap(torch.sin), weights)["memory"]["peak_bytes"] == 2 * weights.nbytes


@pytest.mark.parametrize(
    ("order", "dim"),
    [(order, dim) for order in (None, 1, 2, -2, float("inf")) for dim in (None, 1, (0, 1))]
    + [("fro", None), ("nuc", None), ("nuc", (1, 0))],
)
def test_a_norm_has_no_flops_unless_torch_takes_singular_values(order, dim):
    functions = [lambda x: torch.linalg.norm(x, order, dim)]
    if order and dim is None:
        functions.append(lambda x: torch.linalg.matrix_norm(x, order))
    for function in functions:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            function(R(3, 4))
        decomposes = any("svd" in event.name for event in profile.events())
        assert flops(function, R(3, 4)) == (None if decomposes else 0)


def dual(layer, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(layer(torch.autograd.forward_ad.make_dual(x, x)))


def test_dual_tensors_are_unknown_and_say_so():
    model = Body(lambda m, x: dual(m.linear, x), linear=nn.Linear(8, 4))
    assert summary(model, R(3, 8))["unknown_ops"]["aten::linear"] == 1
    assert "forward_ad" in notes(model, R(3, 8))


TRANSFORMS = {
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "gradients by sample": lambda f, x: torch.vmap(torch.func.grad(lambda row: f(row[None]).sum()))(x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_has_the_flops_that_torch_counts(name):
    weight, x = R(4, 8), R(3, 8)

    def model(x):
        return TRANSFORMS[name](lambda rows: F.linear(rows, weight).tanh(), x)

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(x)
    assert flops(model, x) == counter.get_total_flops() > 0
    assert all(each == [0] for each in Graph.record(model, x).dependences())


def test_grouped_products():
    ends = torch.tensor([4, 8, 12, 16], dtype=torch.int32)
    assert flops(torch._grouped_mm, R(8, 16), R(16, 8), ends) == 2 * 8 * 16 * 8
    assert flops(torch._grouped_mm, R(16, 8), R(4, 8, 12), ends) == 2 * 16 * 8 * 12
    assert flops(torch._grouped_mm, R(4, 4, 8), R(8, 16), ends) == 2 * 4 * 8 * 16
    assert flops(torch._grouped_mm, R(2, 4, 8), R(2, 8, 12)) == 2 * 2 * 4 * 8 * 12
    assert flops(torch.addbmm, R(4, 12), R(2, 4, 8), R(2, 8, 12)) == 2 * 2 * 4 * 8 * 12


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (4, 5)],
        [(20, 2), (2, 30), (30, 3)],
        [(2, 20), (20, 3), (3, 30)],
        [(7,), (7, 9), (9, 4), (4,)],
        [(30, 35), (35, 15), (15, 5), (5, 10), (10, 20), (20, 25)],
    ],
)
def test_a_chain_of_matrices_has_the_flops_that_torch_counts(shapes):
    matrices = [R(*shape) for shape in shapes]
    with FlopCounterMode(display=False) as counter:
        torch.linalg.multi_dot(matrices)
    assert flops(torch.linalg.multi_dot, matrices) == counter.get_total_flops() > 0
    if len(shapes[0]) == 2:
        assert flops(torch.chain_matmul, *matrices) == counter.get_total_flops()


@pytest.mark.parametrize(("layout", "held"), [(torch.sparse_coo, 2000 * 20), (torch.sparse_csr, 2001 * 8 + 2000 * 12)])
@pytest.mark.parametrize("product", [torch.sparse.mm, torch.matmul])
def test_a_sparse_tensor_counts_what_it_holds(layout, held, product):
    found = summary(product, ring(layout), R(2000, 8))
    assert (found["memory"]["peak_bytes"], found["total"]["flops"]) == (held + 2 * 64_000, 2 * 2000 * 8)
    assert flops(product, ring(layout), ring(layout)) is None


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nested_tensor_counts_what_it_holds(layout):
    found = summary(nn.Linear(4, 6), torch.nested.nested_tensor([R(2, 4), R(5, 4)], layout=layout))
    assert (found["memory"]["peak_bytes"], found["total"]["flops"]) == (7 * (4 + 6) * 4, 2 * 7 * 4 * 6)


def test_the_fast_path_with_a_padding_mask_counts_the_real_tokens():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    padding = torch.arange(6)[None] >= torch.tensor([[6], [4]])
    assert flops(model, R(2, 6, 8), src_key_padding_mask=padding) == 2 * (10 * (4 * 64 + 2 * 128) + 2 * 8 * (36 + 16))


@pytest.mark.parametrize(
    "grow", [lambda x: torch.mm(x, x.T, out=x.new_empty(0)), lambda x: x.new_zeros(2).resize_(100, 100)]
)
def test_a_tensor_that_grows_counts_its_new_size(grow):
    assert summary(grow, R(100, 16))["memory"]["peak_bytes"] == 6400 + 40_000


def statically_quantized(model, x):
    wrapped = torch.ao.quantization.QuantWrapper(model)
    wrapped.qconfig = torch.ao.quantization.default_qconfig
    for each in model:
        if isinstance(each, nn.PReLU):  # Its kernel takes an unsigned weight.
            each.qconfig = wrapped.qconfig._replace(weight=torch.ao.quantization.default_observer)
    prepared = torch.ao.quantization.prepare(wrapped)
    prepared(x)
    return torch.ao.quantization.convert(prepared)


def convolutions():
    return nn.Sequential(nn.Conv2d(4, 8, 3, groups=2), nn.Hardswish(), nn.Conv2d(8, 2, 1), nn.ReLU6()), R(1, 4, 8, 8)


def perceptron():
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), R(3, 16)


CONVERSIONS = {
    "dynamic": (perceptron, lambda model, _: torch.ao.quantization.quantize_dynamic(model)),
    "dynamic and scripted": (
        perceptron,
        lambda model, _: torch.jit.script(torch.ao.quantization.quantize_dynamic(model)),
    ),
    "LSTM": (
        lambda: (nn.Sequential(nn.LSTM(4, 6, 2)), R(5, 3, 4)),
        lambda model, _: torch.ao.quantization.quantize_dynamic(model),
    ),
    "static": (convolutions, statically_quantized),
    "static in one axis": (lambda: (nn.Sequential(nn.Conv1d(4, 8, 3)), R(1, 4, 8)), statically_quantized),
    "static PReLU": (lambda: (nn.Sequential(nn.PReLU(4)), R(3, 4)), statically_quantized),
    "mkldnn": (perceptron, lambda model, _: to_mkldnn(model)),
    "mkldnn convolution": (
        lambda: (nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.PReLU(8)), R(1, 4, 8, 8)),
        lambda model, _: Body(lambda self, x: self.inner(x.to_mkldnn()).to_dense(), inner=to_mkldnn(model)),
    ),
    "frozen": (convolutions, lambda model, _: torch.jit.freeze(torch.jit.script(model))),
    "optimized linear": (perceptron, lambda model, _: torch.jit.optimize_for_inference(torch.jit.script(model))),
    "optimized": (convolutions, lambda model, _: torch.jit.optimize_for_inference(torch.jit.script(model))),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_converted_model_has_the_parameters_and_flops_of_the_original(name):
    build, convert = CONVERSIONS[name]
    model, x = build()
    expected = sum(each.numel() for each in model.eval().parameters()), flops(model, x)
    converted = convert(model, x)
    total = summary(converted, x)["total"]
    assert (total["parameters"], total["flops"], total["unread_parameters"]) == (*expected, 0)
    assert set(map(tuple, Graph.record(converted, x).dependences())) == {(0,)}


class WithUnusedHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head, self.memory = nn.Linear(16, 32), nn.Linear(32, 5), nn.GRU(32, 4)

    def forward(self, x):
        return self.body(x)


@pytest.mark.parametrize(
    "wrap", [nn.Sequential, torch.jit.script, lambda model: nn.Sequential(torch.jit.script(model))]
)
def test_a_quantized_layer_that_never_ran_has_its_parameters(wrap):
    model = WithUnusedHead().eval()
    total = summary(wrap(torch.ao.quantization.quantize_dynamic(model)), R(3, 16))["total"]
    unused = sum(each.numel() for each in (*model.head.parameters(), *model.memory.parameters()))
    assert (total["parameters"], total["unread_parameters"]) == (16 * 32 + 32, unused)


@pytest.mark.parametrize("freeze", [torch.jit.freeze, torch.jit.optimize_for_inference])
def test_a_frozen_module_has_its_costs_wherever_it_is_called(freeze):
    model, x = convolutions()
    expected = sum(each.numel() for each in model.eval().parameters()), flops(model, x)
    frozen = freeze(torch.jit.script(model))
    forward, result = frozen.forward, frozen(x)
    with fusescope.Recorder(frozen) as recorder:
        assert torch.equal(frozen(x), result)
    for found in (summary(nn.Sequential(frozen), x), summary(lambda x: frozen(x), x), recorder.recording.summary()):
        assert (found["total"]["parameters"], found["total"]["flops"]) == expected
    assert frozen.forward is forward


def test_an_operand_that_beta_ignores_is_no_gap():
    assert notes(lambda q: torch.baddbmm(torch.empty(2, 6, 6), q, q.mT, beta=0), R(2, 6, 8)) == ""
    assert "no recorded op filled it" in notes(lambda q: torch.baddbmm(torch.empty(2, 6, 6), q, q.mT), R(2, 6, 8))


def test_a_recording_without_record_function_says_why_it_is_empty():
    torch.autograd._enable_record_function(False)
    try:
        graph = Graph.record(nn.ReLU(), R(2))
    finally:
        torch.autograd._enable_record_function(True)
    assert (graph.ops, "RecordFunction was switched off" in graph.data["notes"][0]) == ([], True)


def test_an_op_that_only_imitates_a_tensor_does_not_read_it():
    small, large = R(4), R(1000, dtype=torch.float64)
    assert summary(lambda a, b: a.type_as(b), small, large)["total"]["bytes"] == 4 * 4 + 4 * 8
    assert summary(lambda a, b: a.to(b), small, large)["total"]["bytes"] == 4 * 4 + 4 * 8
    assert not notes(lambda a: a.type_as(torch.empty(1, dtype=torch.float64)), small)


@pytest.mark.parametrize("device", ["meta", "cpu"])
def test_times_on_meta_say_that_nothing_was_computed(device):
    table = fusescope.record(nn.Linear(2, 2, device=device), R(1, 2, device=device)).table()
    assert ("only the times to work out shapes" in table) == (device == "meta")


def test_four_bit_entries_share_a_byte():
    packed = torch.quantize_per_tensor(R(4, 64), 0.1, 0, torch.quint4x2)
    assert summary(lambda q: q.dequantize(), packed)["total"]["bytes"] == packed.untyped_storage().nbytes() + 4 * 64 * 4


def test_a_backward_pass_adds_no_parameters_to_a_layer():
    model = nn.Sequential(nn.Linear(16, 32), nn.Linear(32, 16))
    model[1].weight = nn.Parameter(model[0].weight.t())
    layers = Graph.of(fusescope.record(model, R(2, 16), backward=True)).layers
    assert [layer["parameters"] for layer in layers[1:]] == [16 * 32 + 32, 16 * 32 + 16]


def test_the_fused_peak_of_a_loop_does_not_add_up_its_outputs():
    model, x = nn.Sequential(nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 1000)).eval(), R(100, 10)
    with torch.no_grad(), fusescope.Recorder(model) as recorder:
        for _ in range(10):
            model(x)
    memory = recorder.recording.summary()["memory"]
    assert memory["peak_bytes"] == memory["peak_bytes_fused"] == 4 * 100 * (10 + 10 + 1000)


ROW, WHOLE = 100 * 4, 1000 * 100 * 4
TRAFFIC = {
    "index_copy_": (lambda c, i, v: c.index_copy_(0, i, v), 8 + 2 * ROW),
    "index_add_": (lambda c, i, v: c.index_add_(-2, i, v), 8 + 3 * ROW),
    "index_fill_": (lambda c, i, v: c.index_fill_(0, i, 1.0), 8 + ROW),
    "index_put_": (lambda c, i, v: c.index_put_((i,), v), 8 + 2 * ROW),
    "accumulating": (lambda c, i, v: c.index_put_((i,), v, accumulate=True), 8 + 3 * ROW),
    "scatter_": (lambda c, i, v: c.scatter_(0, i.expand(1, 100), v), 8 + 2 * ROW),
    "scatter_ from a larger source": (lambda c, i, v: v.scatter_(1, i[None], c), 8 + 2 * 4),
    "nll_loss": (lambda c, i, v: F.nll_loss(v, i), 8 + 2 * 4),
    "out of place": (lambda c, i, v: c.index_copy(0, i, v), 8 + ROW + 2 * WHOLE),
    "take": (lambda c, i, v: c.take(i), 8 + 2 * 4),
    "take_along_dim": (lambda c, i, v: c.take_along_dim(i[:, None], 0), 8 + 2 * ROW),
    "copy_": (lambda c, i, v: c[3:4].copy_(v), 2 * ROW),
    "zero_": (lambda c, i, v: c.zero_(), WHOLE),
    "exponential_": (lambda c, i, v: c.exponential_(), WHOLE),
    "random_": (lambda c, i, v: c.random_(5), WHOLE),
    "bernoulli of one probability": (lambda c, i, v: torch.bernoulli(c, 0.5), WHOLE),
    "bernoulli of many": (lambda c, i, v: torch.bernoulli(v.sigmoid()), 4 * ROW),
    "embedding_renorm_": (lambda c, i, v: torch.embedding_renorm_(c, i, 1.0, 2.0), 8 + 2 * ROW),
    "randint_like": (lambda c, i, v: torch.randint_like(c, 5), WHOLE),
    "atleast_3d": (lambda c, i, v: torch.atleast_3d(c, v), 0),
    "out": (lambda c, i, v: torch.neg(v, out=c[:1]), 2 * ROW),
    "out under other names": (lambda c, i, v: torch.max(v, 1, out=(c[0, :1], i)), ROW + 4 + 8),
    "histc": (lambda c, i, v: c.histc(10), WHOLE + 10 * 4),
    "foreach": (lambda c, i, v: torch._foreach_add_([c, v], 1), 2 * (WHOLE + ROW)),
    "dropout in eval mode": (lambda c, i, v: F.dropout(c, training=False, inplace=True), 0),
    "broadcast_tensors": (lambda c, i, v: torch.broadcast_tensors(c, v), 0),
    "einsum as a view": (lambda c, i, v: torch.einsum("ab->ba", c), 0),
    "numpy": (lambda c, i, v: (c.numpy(), c)[1], 0),
}


@pytest.mark.parametrize("name", TRAFFIC)
def test_an_op_moves_only_the_bytes_that_it_touches(name):
    body, expected = TRAFFIC[name]
    total = summary(body, R(1000, 100), torch.tensor([3]), R(1, 100))["total"]
    assert (total["bytes"], total["unknown_flops"]) == (expected, 0)


def test_a_bag_reads_a_row_for_each_index():
    ids, table = torch.arange(200).view(2, 100), R(1000, 100)
    assert summary(F.embedding_bag, ids, table)["total"]["bytes"] == pytest.approx(202 * ROW + ids.nbytes, rel=0.03)


def test_every_tensor_of_a_list_goes_through_a_pointwise_op():
    assert summary(lambda a, b: torch._foreach_mul([a, b], 2), R(10), R(20))["total"]["pointwise"] == 30


def test_the_peak_does_not_depend_on_which_view_of_one_tensor_comes_first():
    x, y = R(64, 129).split([128, 1], 1)
    first = summary(lambda x, y: x.sum(1, True) - y, x, y)["memory"]["peak_bytes"]
    assert first == summary(lambda y, x: x.sum(1, True) - y, y, x)["memory"]["peak_bytes"] == x.nbytes + 2 * y.nbytes


def test_an_input_of_overlapping_windows_takes_the_memory_under_them():
    assert summary(lambda x: x.sum(-1), R(1000).unfold(0, 100, 1))["memory"]["peak_bytes"] == 4 * (1000 + 901)


def test_bucketize_reads_all_of_its_values():
    x, bounds = R(1000).double(), torch.tensor([0.0, 1.0]).double()
    total = summary(lambda x, bounds: torch.bucketize(x, bounds, out_int32=True), x, bounds)["total"]
    assert total["bytes"] == x.nbytes + bounds.nbytes + 4 * 1000


def test_an_op_that_computes_in_place_on_empty_memory_is_a_gap():
    assert "no recorded op filled it" in notes(lambda x: torch.empty(8).add_(x), R(8))
    assert notes(lambda x: torch.empty(8).fill_(2).add_(x), R(8)) == ""
    assert notes(lambda x: torch.empty(8).copy_(x).add_(x), R(8)) == ""
    assert notes(lambda x: torch.empty(8).masked_fill_(x > 0, 1).masked_fill_(x <= 0, 2), R(8)) == ""
