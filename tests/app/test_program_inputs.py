"""A `.pt2` program gets each input in its own place, and refuses those that torch's own module does."""

from collections import OrderedDict, defaultdict, namedtuple
from functools import partial

import pytest
import torch
from support import Graph, run
from torch import nn
from torch.export import Dim, export

import fusescope

X = torch.ones(2, 3)


class Batched(nn.Module):
    def forward(self, batch):
        return batch["a"].relu() - batch["b"].sin()


class Scaled(nn.Module):
    def forward(self, x, y, scale=2.0):
        return (x.relu() if x.shape[0] <= 8 else x.sigmoid()) - y.sin() * scale


def read_by(graph, op):
    [source] = [edge["from"] for edge in graph.edges if edge["to"] == graph.op(op)["id"]]
    return graph.nodes[source]["name"]


@pytest.mark.parametrize("kind", [dict, OrderedDict, partial(defaultdict, list)])
def test_a_dicts_entries_go_by_their_keys(kind):
    program = export(Batched(), (kind(a=X, b=X.clone()),))
    assert read_by(Graph.record(program, kind(b=X, a=X.clone())), "relu") == "batch.a"
    with pytest.raises(TypeError, match="keys"):
        fusescope.record(program, ({"a": X, "c": X.clone()},))


def test_named_inputs_go_by_their_names_without_an_example():
    program = export(Scaled(), (X, X.clone()))
    program.example_inputs = None
    torch.export.save(program, "net.pt2")
    assert read_by(Graph.export("net.pt2", "--input", "y=2x3", "--input", "x=2x3"), "relu") == "x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kwarg", "scale=5.0"], "exported for scale=2.0, and was given 5.0"),
        (["--kwarg", "nonsense=1"], "It was given x, y, scale, nonsense"),
        (["--input", "xx=2x3"], "xx"),
        (["--input", "16x3", "--input", "16x3"], "of shape (0 to 8)x3, and was given 16x3"),
        (["--input", "4x3", "--input", "5x3"], "of shape (4, by an earlier input)x3, and was given 5x3"),
    ],
)
def test_what_the_program_was_not_exported_for_is_refused(options, message):
    batch = {0: Dim("batch", max=8)}
    program = export(Scaled(), (X, X.clone()), {"scale": 2.0}, dynamic_shapes={"x": batch, "y": batch, "scale": None})
    torch.export.save(program, "net.pt2")
    assert message in run("summary", "net.pt2", *options, status=1).stderr
    assert "relu" in Graph.record(program, X[:1], X[:1].clone(), scale=2.0).op_names


def test_a_size_that_follows_from_another_is_checked():
    class Halving(nn.Module):
        def forward(self, x, y):
            return x + y[::2]

    rows = Dim("rows")
    program = export(Halving(), (X, torch.ones(4, 3)), dynamic_shapes=({0: rows}, {0: 2 * rows}))
    assert Graph.record(program, torch.ones(7, 3), torch.ones(14, 3)).op_names[-1] == "add"
    with pytest.raises(ValueError, match="14, by an earlier input"):
        fusescope.record(program, (torch.ones(7, 3), torch.ones(8, 3)))


def test_a_size_is_checked_that_comes_before_the_one_it_follows_from():
    class Halving(nn.Module):
        def forward(self, y, x):
            return x + y[::2]

    rows = Dim("rows")
    program = export(Halving(), (torch.ones(4, 3), X), dynamic_shapes=({0: 2 * rows}, {0: rows}))
    assert Graph.record(program, torch.ones(14, 3), torch.ones(7, 3)).op_names[-1] == "add"
    with pytest.raises(ValueError, match="7, by an earlier input"):
        fusescope.record(program, (torch.ones(14, 3), torch.ones(1, 3)))
    with pytest.raises(ValueError, match=r"of shape \(2\*n\)x3, and was given 13x3"):
        fusescope.record(program, (torch.ones(13, 3), torch.ones(7, 3)))


def test_a_dict_inside_a_named_tuple_goes_by_its_keys_too():
    class Nested(Batched):
        def forward(self, pair):
            return super().forward(pair.batch)

    pair = namedtuple("Pair", ["batch"])
    program = export(Nested(), (pair({"a": X, "b": X.clone()}),))
    assert read_by(Graph.record(program, pair({"b": X, "a": X.clone()})), "relu") == "pair.batch.a"
