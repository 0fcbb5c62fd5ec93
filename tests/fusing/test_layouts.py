"""Models whose tensors are sparse, nested or in oneDNN's layout."""

import json

import pytest
import torch
from support import Body, error_of, run, script
from torch import nn
from torch.utils.mkldnn import to_mkldnn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:.*torch.jit.script_method")


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_model_that_holds_a_sparse_matrix_is_fused(layout):
    model = Body(
        lambda m, x: torch.sparse.mm(m.edges, m.norm(m.linear(x))), linear=nn.Linear(8, 4), norm=nn.BatchNorm1d(4)
    ).eval()
    model.register_buffer("edges", torch.randn(6, 6).relu().to_sparse(layout=layout))
    fused, report = fusescope.fuse(model, torch.randn(6, 8))
    assert [each["rule"] for each in report["candidates"] if each["selected"]] == ["linear-bn"]
    assert error_of(fused(x := torch.randn(6, 8)), model(x)) < 1e-5


def test_weights_in_the_mkldnn_layout_are_verified_without_float64():
    model = to_mkldnn(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval())
    fused, report = fusescope.fuse(model, torch.randn(1, 3, 8, 8))
    note = report["plan"]["verified"]["note"]
    assert note.startswith("float64 was skipped")
    assert note.endswith("backend")  # And not with torch's page of advice.
    assert torch.equal(fused(x := torch.randn(1, 3, 8, 8)), model(x))


def test_a_jagged_input_is_refused_by_name():
    rows = torch.nested.nested_tensor([torch.randn(2, 8), torch.randn(3, 8)], layout=torch.jagged)
    with pytest.raises(fusescope.Error, match="'input' is a jagged tensor"):
        fusescope.fuse(nn.Linear(8, 4), rows)


def test_a_jagged_result_is_refused():
    model = Body(lambda m, x: m.rows * 2)
    model.register_buffer("rows", torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=torch.jagged))
    with pytest.raises(fusescope.Error, match="returns a jagged tensor"):
        fusescope.fuse(model, torch.ones(1))


def nested(*lengths, width=4):
    return torch.nested.nested_tensor([torch.ones(length, width) for length in lengths])


EYE, ONES = torch.eye(4), torch.ones(4, 4)
SIZES = {
    "sparse values": (lambda x: x / len(x.to_sparse().values()), EYE, ONES),
    "compressed columns": (lambda x: x / len(x.to_sparse_csr().col_indices()), EYE, ONES),
    "classes": (lambda x: x / nn.functional.one_hot(x).shape[1], torch.tensor([0, 1]), torch.tensor([0, 5])),
    "parts": (lambda x: torch.stack([part.sum(0) / len(part) for part in x.unbind()]), nested(2, 4), nested(3, 4)),
    "padding": (lambda x: (p := x.to_padded_tensor(0.0)).sum(1) / p.shape[1], nested(2, 4), nested(3, 5)),
    "count of parts": (lambda x: x / x.size(0), nested(2, 4), nested(2, 4, 3)),
    "width of parts": (lambda x: x / x.size(2), nested(2, 4), nested(2, 4, width=5)),
}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("name", SIZES)
def test_a_size_that_the_model_only_reads_is_checked_in_each_call(name):
    body, example, other = SIZES[name]
    with pytest.raises(fusescope.Error, match=r"gives another|a shape from|of shape"):
        fusescope.fuse(Body(lambda m, x: body(x)), example)[0](other)


def test_the_parts_of_a_nested_input_may_have_other_lengths():
    fused, _ = fusescope.fuse(model := nn.Linear(4, 2), nested(2, 4))
    for rows in (nested(5, 3), nested(3, 3)):
        assert all(map(torch.equal, fused(rows).unbind(), model(rows).unbind()))


@pytest.mark.parametrize("write", [lambda s: s.mul_(2), lambda s: s.values().clamp_(max=5)])
def test_a_write_to_a_sparse_input_is_refused_and_undone(write):
    rows = EYE.to_sparse()
    with pytest.raises(fusescope.Error, match="writes in place to a sparse"):
        fusescope.fuse(Body(lambda m, s: (write(s), s @ ONES)[1]), rows)
    assert torch.equal(rows.to_dense(), EYE)


def test_a_write_to_a_sparse_tensor_of_the_pass_is_fused():
    fused, _ = fusescope.fuse(Body(lambda m, s: (s * 2).mul_(3) @ ONES), EYE.to_sparse())
    assert torch.equal(fused(ONES.to_sparse()), 24 * ONES)


@pytest.mark.parametrize("make", ["from_offsets", "from_parts"])
def test_a_jagged_tensor_that_the_model_makes_is_refused_by_name(make):
    def body(m, x, offsets):
        if make == "from_offsets":
            return m.layer(torch.nested.nested_tensor_from_jagged(x, offsets)).values()
        return m.layer(torch.nested.as_nested_tensor([x[:1], x[1:]], layout=torch.jagged)).values()

    with pytest.raises(fusescope.Error, match="uses a jagged tensor"):
        fusescope.fuse(Body(body, layer=nn.Linear(4, 2)), (ONES, torch.tensor([0, 1, 4])))


def test_the_command_verifies_a_model_with_a_nested_input():
    script("def net():\n    return nn.Linear(4, 2).eval(), (torch.nested.nested_tensor([torch.ones(2, 4)] * 2),)")
    assert json.loads(run("fuse", "net.py:net", "--verify", "--json").stdout)["plan"]["verified"]["passed"]


def test_a_functionalized_layer_is_fused():
    model = Body(lambda m, x: torch.func.functionalize(m.layer)(x), layer=nn.Linear(4, 4))
    torch.testing.assert_close(fusescope.fuse(model, ONES)[0](EYE), model.layer(EYE))
