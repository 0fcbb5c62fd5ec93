"""Models whose tensors are sparse, nested or in oneDNN's layout."""

import pytest
import torch
from support import Body, error_of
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
