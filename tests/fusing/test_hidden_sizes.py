"""A model's Python may read sizes that no graph shows. The fused model then agrees with it, or raises."""

import pytest
import torch
from support import Body, run, script
from torch import nn

import fusescope

X = torch.arange(24.0).view(6, 4)
THREE, TWO, ONE = (torch.arange(6) < count for count in (3, 2, 1))
ANY_NODES = {"dims": "nodes,_", "dynamic": ["nodes"]}


def edges(count):
    return (torch.arange(36).view(6, 6) < count).float().to_sparse()


def fused(body, *example, **options):
    return fusescope.fuse(Body(lambda m, x, other: body(x, other)), example, **options)[0]


def rows_of(selected):
    return selected.unsqueeze(0) if selected.dim() == 1 else selected


SQUEEZES = {
    "all axes": lambda x, mask: rows_of(x[mask].squeeze()).mean(0),
    "one axis": lambda x, mask: rows_of(x[mask].squeeze(0)).mean(0),
    "several axes": lambda x, mask: rows_of(x[mask].squeeze((0, 1))).mean(0),
    "by keyword": lambda x, mask: rows_of(x[mask].squeeze(dim=-2)).mean(0),
    "only its size": lambda x, mask: x / x[mask].squeeze().size(0),
}


@pytest.mark.parametrize("name", SQUEEZES)
def test_a_squeeze_must_not_drop_an_axis_that_follows_from_values(name):
    module = fused(SQUEEZES[name], X, THREE)
    assert torch.equal(module(X, TWO), SQUEEZES[name](X, TWO))
    with pytest.raises(fusescope.Error, match="squeezes an axis"):
        module(X, ONE)


def test_a_squeeze_of_another_axis_takes_one_entry():
    assert torch.equal(fused(lambda x, mask: x[mask.nonzero().squeeze(1)], X, THREE)(X, ONE), X[:1])


def test_a_file_checks_its_squeezes():
    script("""
class Net(nn.Module):
    def forward(self, x):
        return x / x[x[:, 0] > 0].squeeze().size(0)

def net():
    return Net().eval(), (torch.ones(6, 4),)
""")
    run("fuse", "net.py:net", "--save", "fused.pt2")
    loaded, two = torch.export.load("fused.pt2").module(), X * TWO.roll(1)[:, None]
    assert torch.equal(loaded(two), two / 2)
    with pytest.raises(RuntimeError, match="squeezes an axis"):
        loaded(X * ONE.roll(1)[:, None])


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (lambda a: a._nnz(), {}),
        (lambda a: a.to_dense().to_sparse()._nnz(), {}),
        (lambda a: a.values().shape[0], ANY_NODES),
        (lambda a: a.indices().size(1), ANY_NODES),
        (lambda a: len(a.values() * 2), ANY_NODES),
    ],
)
def test_a_branch_on_the_count_of_sparse_entries_is_refused(count, options):
    with pytest.raises(fusescope.Error, match=r"reads .*sparse tensor"):
        fused(lambda x, a: x * (2 if count(a) > 20 else 3), X, edges(8), **options)


def test_a_model_that_does_not_read_that_count_takes_any():
    def gather(x, a):
        assert a.indices().size(0) == 2
        return torch.zeros(x.shape).index_add(0, a.indices()[0], x[a.indices()[1]])

    assert torch.equal(fused(gather, X, edges(8), **ANY_NODES)(X, edges(30)), edges(30) @ X)


def test_asking_whether_an_input_is_coalesced_is_a_branch():
    module = fused(lambda x, a: x / (a if a.is_coalesced() else a.coalesce())._values().norm(), X, edges(4))
    assert torch.equal(module(X, edges(4)), X / 2)
    with pytest.raises(fusescope.Error, match="is_coalesced"):
        module(X, torch.sparse_coo_tensor(edges(2).indices().repeat(1, 2), torch.ones(4), (6, 6)))


@pytest.mark.parametrize("count", [0, 8])
@pytest.mark.parametrize("read", ["len(a.values())", "a.is_coalesced()"])
def test_a_file_that_could_not_check_a_sparse_input_is_not_written(read, count):
    script(f"""
class Net(nn.Module):
    def forward(self, x, a):
        return x + {read}

def net():
    return Net().eval(), (torch.ones(2), (torch.arange(9) < {count}).float().to_sparse())
""")
    assert "file cannot check" in run("fuse", "net.py:net", "--save", "fused.pt2", status=1).stderr


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("count", [torch.Tensor.numel, torch.Tensor.nelement, torch.numel])
def test_the_count_of_a_nested_tensor_is_refused(count):
    with pytest.raises(fusescope.Error, match="how many entries a nested tensor has"):
        fused(lambda x, parts: x / count(parts), X, torch.nested.nested_tensor([X[:2], X[:3]]))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_a_padded_encoder_is_told_how_it_fuses():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 6, 4), {"src_key_padding_mask": ~torch.stack([THREE, TWO])}
    with pytest.raises(fusescope.Error, match="fast_path=False"), torch.no_grad():
        fusescope.fuse(model, x, padding)
    module, _ = fusescope.fuse(model, x, padding, fast_path=False)
    torch.testing.assert_close(module(x, **padding)[:, :2], model(x, **padding)[:, :2])


def test_vmap_over_a_selection_is_refused_and_leaves_torch_working():
    with pytest.raises(fusescope.Error, match="uses vmap"):
        fused(lambda x, mask: torch.vmap(torch.sin)(x[mask]), X, THREE)
    assert torch.rand(2).shape == (2,)  # Inside vmap, this raises.


def mean_or_total(x, mask):
    if not torch.compiler.is_compiling() and not x[mask].numel():
        return x.sum()
    return x[mask].mean()


UNLIKE_UNDER_EXPORT = {
    "a truth compared by identity": lambda x, mask: x if (x > 0).any().item() is False else x * 2,
    "a guard that export skips": mean_or_total,
    "the same on signs": lambda x, mask: mean_or_total(x, x > 0),
}


@pytest.mark.parametrize("name", UNLIKE_UNDER_EXPORT)
def test_a_path_for_an_empty_selection_is_not_lost(name):
    with pytest.raises(fusescope.Error, match=r"gives other results|goes the other way"):
        fused(UNLIKE_UNDER_EXPORT[name], X, THREE)(-1 - X, ONE & ~ONE)


def test_a_condition_on_a_size_from_values_is_put_into_words():
    def at_least_two(x, mask):
        torch._check((selected := x[mask]).size(0) >= 2)
        return selected

    with pytest.raises(fusescope.Error, match="the size from index >= 2"):
        fused(at_least_two, X, THREE)(X, ONE)
    with pytest.raises(fusescope.Error, match="a size that follows from values >= 3"):
        fused(lambda x, mask: x[mask] + X[:3], X, THREE)(X, ONE)


def test_an_additive_mask_is_tried_only_as_a_mask():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    mask, x = nn.Transformer.generate_square_subsequent_mask(6), torch.randn(5, 6, 4)
    module, _ = fusescope.fuse(layer, (x[:2], mask), dims="batch,_,_", dynamic=["batch"])
    torch.testing.assert_close(module(x, mask), layer(x, mask))
