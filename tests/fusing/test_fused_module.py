"""The module that `fuse` returns does what the model does on later calls, or says that it cannot."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support import Body, error_of, run, script
from torch import nn

import fusescope


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def check_three_calls(model, *shapes):
    fused, _ = fusescope.fuse(model, tuple(map(torch.randn, shapes)))
    for _ in range(3):
        args = tuple(map(torch.randn, shapes))
        assert error_of(fused(*args), model(*args)) < 1e-5


def test_state_that_is_written_in_place_starts_where_the_models_is():
    def body(m, x):
        return m.total.add_(m.conv(x).relu()) / m.count.add_(1)

    model = Body(body, conv=nn.Conv2d(3, 32, 1), total=torch.zeros(2, 32, 32, 32), count=torch.zeros(()))
    check_three_calls(model, (2, 3, 32, 32))


def recurrent(m, x):
    m.h = (x + m.h).tanh()
    return m.h


def through_data(m, x):
    m.h.data = (x + m.h).tanh()
    return m.h * 1


def cached(m, x):
    m.seen.append(x)
    return torch.stack(m.seen).mean(0)


def counted(m, x):
    m.step += 1
    return x * m.step


def growing(m, x):
    m.h = torch.cat([m.h, x])
    return m.h.view(8)


@pytest.mark.parametrize(
    ("body", "named"),
    [(recurrent, "'h'"), (through_data, "'data'"), (cached, "a list"), (counted, "'step'"), (growing, "'h'")],
)
def test_state_that_is_assigned_and_read_later_is_refused(body, named):
    model = Body(body, h=torch.zeros(4), seen=[], step=0)
    with pytest.raises(fusescope.Error, match=f"wrong from its second call: the model changes {named}"):
        fusescope.fuse(model, torch.randn(4))
    assert (model.h.tolist(), model.seen, model.step) == ([0] * 4, [], 0)


def test_assignments_that_change_no_later_result_are_allowed():
    def body(m, x):
        if m.table is None:
            m.table = torch.arange(4.0).cos()
        m.last = m.fc(x) * m.table * m.count.add_(1)
        return m.last

    check_three_calls(
        Body(body, table=None, count=torch.ones(()), fc=nn.utils.spectral_norm(nn.Linear(4, 4))).eval(), (2, 4)
    )


def test_a_tensor_given_twice_makes_two_inputs():
    model, x = nn.MultiheadAttention(8, 2).eval(), torch.randn(3, 2, 8)
    fused, _ = fusescope.fuse(model, (x, x, x))
    args = torch.randn(3, 3, 2, 8).unbind()
    assert error_of(fused(*args), model(*args)) < 1e-5

    script("def build():\n    return nn.Bilinear(4, 4, 2), (torch.ones(4),) * 2\n")
    assert "'input1' and 'input2' are one tensor" in run("fuse", "net.py:build", "--save=out.pt2", status=1).stderr


class Options(nn.Module):
    def forward(self, x, mask=None, *, more):
        return x * x.sigmoid() / more["heat"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"x": torch.ones(3, 2)}, r"'x' as a tensor of shape \[2, 3\], and is given a tensor of shape \[3, 2\]"),
        ({"mask": torch.ones(3)}, "'mask' as None, and is given a tensor"),
        ({"more": {"heat": 5.0}}, "'more\\['heat'\\]' as 2.0, and is given 5.0"),
        ({"more": {"heat": 2.0, "cold": 1}}, r"a dict of \['heat', 'cold'\]"),
    ],
)
def test_other_shapes_and_options_are_refused(change, said):
    given = {"x": torch.randn(2, 3), "mask": None, "more": {"heat": 2.0}}
    fused, _ = fusescope.fuse(Options(), (given["x"], None), {"more": given["more"]})
    for module in (fused, copy.deepcopy(fused), pickle.loads(pickle.dumps(fused))):
        assert error_of(module(**given), Options()(**given)) < 1e-6
        with pytest.raises(fusescope.Error, match=said):
            module(**given | change)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_can_be_traced_and_exported():
    model, x = Body(lambda m, x: x * x.sigmoid()), torch.randn(4)
    fused, _ = fusescope.fuse(model, x)
    exported = torch.export.export(fused, (x,)).module()
    for module in (torch.jit.trace(fused, x), torch.fx.symbolic_trace(fused), exported):
        assert error_of(module(-x), model(-x)) < 1e-6


def test_results_of_merged_linear_layers_are_contiguous():
    model = Body(lambda m, x: (m.mean(x), m.spread(x)), mean=nn.Linear(4, 4), spread=nn.Linear(4, 4))
    fused, report = fusescope.fuse(model, x := torch.randn(2, 4))
    assert [each["rule"] for each in report["candidates"] if each["selected"]] == ["sibling-linear"]
    assert error_of([each.view(-1) for each in fused(x)], [each.view(-1) for each in model(x)]) < 1e-6


def test_a_dict_that_is_filled_in_and_returned_comes_back_whole():
    def body(m, batch):
        batch["y"] = batch["x"].sin()
        return batch

    with pytest.warns(UserWarning, match="changes a list, a dict or an object that it is given"):
        fused, _ = fusescope.fuse(Body(body), {"x": torch.ones(2)})
    x = torch.randn(4)[::2]
    torch.testing.assert_close(fused({"x": x}), {"x": x, "y": x.sin()})


def test_dropout_that_is_on_is_pointed_out():
    with pytest.warns(UserWarning, match="draws random numbers"):
        fusescope.fuse(nn.Dropout(), torch.ones(4))


def test_what_cannot_be_fused_is_named():
    with pytest.raises(fusescope.Error, match="'input' is a NumPy array"):
        fusescope.fuse(Body(lambda m, x: torch.from_numpy(x).sin()), np.ones(2))
    with pytest.raises(TypeError, match="ReLU is a class"):
        fusescope.fuse(nn.ReLU, torch.ones(2))


def test_a_move_to_shared_memory_changes_no_weight():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 8)).eval(), torch.randn(4, 8)
    fused = fusescope.fuse(model, x)[0]
    model.share_memory()
    torch.testing.assert_close(fused(x), model(x))
    model[1].weight.mul_(2)
    with pytest.raises(fusescope.Error, match="weights have changed"):
        fused(x)
