"""A box that stands for several copies names the layers and parameters of all of them."""

from xml.etree import ElementTree

import pytest
import torch
from support import Body
from torch import nn

import fusescope


def texts(model, depth="all", **options):
    svg = fusescope.record(model, torch.ones(1, 4)).to_svg(depth, **options)
    return {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}


def pairs():
    return nn.Sequential(*[layer for _ in range(3) for layer in (nn.Linear(4, 4), nn.ReLU())]).eval()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, {"(0, 2, 4)", "(1, 3, 5)", "weight"}),
        ({"tensors": True}, {"(0, 2, 4).weight", "(0, 2, 4).bias"}),
        ({"fused": True}, {"(0, 2, 4), (1, 3, 5)"}),
    ],
)
def test_layers_that_take_turns(options, names):
    assert names <= texts(pairs(), **options)


@pytest.mark.parametrize("depth", [1, "all"])
def test_a_shared_layer_in_a_loop_is_told_from_those_that_each_copy_has(depth):
    def body(m, x):
        for block, norm in zip(m.blocks, m.norms, strict=True):
            x = m.shared(norm(block(x) + x))
        return x

    blocks = nn.ModuleList(Body(lambda m, x: m.inner(x).sin(), inner=nn.Linear(4, 4)) for _ in range(5))
    norms = nn.ModuleList(nn.LayerNorm(4) for _ in range(5))
    assert {"blocks.0–4", "norms.0–4", "shared"} <= texts(
        Body(body, blocks=blocks, norms=norms, shared=nn.Linear(4, 4)), depth
    )


@pytest.mark.parametrize("hide_views", [False, True])
def test_parameters_that_a_loop_reads_in_turn(hide_views):
    def body(m, x):
        for weight in m.weights:
            x = (x @ weight.T + m.shift).sin()
        return x

    model = Body(body, weights=nn.ParameterList(torch.ones(4, 4) for _ in range(5)), shift=nn.Parameter(torch.ones(4)))
    assert {"weights.0–4", "shift"} <= texts(model, hide_views=hide_views)


def test_a_numbered_layer_inside_a_fold():
    blocks = nn.Sequential(*[nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(3)])
    assert {"blocks.0–2", "blocks.0–2.0", "blocks.0–2.1"} <= texts(Body(lambda m, x: m.blocks(x), blocks=blocks))


def test_a_tied_weight_has_one_plain_name():
    model = nn.Sequential(*[nn.Linear(4, 4) for _ in range(3)])
    model[1].weight = model[2].weight = model[0].weight
    assert {"0.weight", "0–2.bias"} <= texts(model, tensors=True)


@pytest.mark.parametrize(
    ("steps", "step", "row"),
    [
        (5, lambda w, x, i: torch.addmm(w[0], x, w[i]), "w.0, w.0–4"),
        (300, lambda w, x, i: x @ w[i // 280], "w.0–1"),
    ],
)
def test_a_parameter_that_only_some_copies_share(steps, step, row):
    def body(m, x):
        x = x.expand(4, 4).cos()
        for i in range(steps):
            x = step(m.w, x, i).sin()
        return x

    assert row in texts(Body(body, w=nn.ParameterList(torch.ones(4, 4) for _ in range(5))))


def test_a_block_that_alone_reads_an_outer_tensor_stands_apart():
    def body(m, x):
        context = x.cos()
        for index, block in enumerate(m.blocks):
            x = block(x, x if index else context)
        return x

    blocks = nn.ModuleList(Body(lambda m, x, c: m.linear(x) - c, linear=nn.Linear(4, 4)) for _ in range(4))
    assert {"blocks.0", "blocks.1–3"} <= texts(Body(body, blocks=blocks), 1)


def test_a_layer_that_is_handed_in_has_its_own_row_beside_its_namesake():
    block = Body(lambda m, x, outer: outer(m.proj(x)), proj=nn.Linear(4, 4))
    model = Body(lambda m, x: m.block(x, m.proj), block=block, proj=nn.Linear(4, 100))
    rows = [line.split() for line in fusescope.record(model, torch.ones(1, 4)).table().splitlines()]
    assert [{"20", "500"} & {*row} for row in rows if row[:1] == ["proj"]] == [{"20"}, {"500"}]


def test_a_box_shows_no_stride_and_no_rounding_that_its_op_lacks():
    model = Body(lambda m, x: nn.functional.fractional_max_pool2d(x.expand(1, 4, 4), 3, (2, 2)) * 1024.5)
    assert {"fractional_max_pool2d 3×3", "mul 1024.5"} <= texts(model)
