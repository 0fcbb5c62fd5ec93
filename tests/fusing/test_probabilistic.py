"""Fused models that check their arguments, or draw numbers."""

import pytest
import torch
from support import Body
from torch import nn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.full((3, 4), 0.5)


class Checked(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        torch._assert_async((x > 0).all(), "must be positive")
        return self.fc(x).relu()


def unless_exported(m, x):
    return m.checked.fc(x).relu() if torch.compiler.is_compiling() else m.checked(x)


@pytest.mark.parametrize(
    "form",
    [
        lambda model: model,
        lambda model: torch.export.export(model, (X,)),
        lambda model: Body(lambda m, x: m.checked(x) if x.abs().sum() > 0 else x, checked=model).eval(),
        lambda model: Body(unless_exported, checked=model).eval(),
    ],
    ids=["plain", "exported", "beyond export", "hidden from export"],
)
def test_an_assertion_raises_as_in_the_model(form):
    model = Checked().eval()
    fused, _ = fusescope.fuse(form(model), X)
    torch.testing.assert_close(fused(X * 3), model(X * 3))
    with pytest.raises(RuntimeError, match="must be positive"):
        fused(-X)


@torch.library.custom_op("probabilistic::below", mutates_args=())
def below(limit: float, tensors: list[torch.Tensor]) -> None:
    if any(each.max() >= limit for each in tensors):
        raise ValueError("too large")


def test_a_custom_check_sees_its_tensors_before_they_are_overwritten():
    def function(x):
        below(10, [doubled := x * 2])
        return doubled.mul_(100).relu()

    fused, _ = fusescope.fuse(function, X)
    torch.testing.assert_close(fused(X * 3), function(X * 3))
    with pytest.raises(ValueError, match="too large"):
        fused(X * 10)


def test_a_generator_of_the_models_own_is_refused_and_left_as_it_was():
    own = torch.Generator().manual_seed(1)
    model = Body(lambda m, x: m.fc(x).relu() + torch.randn(4, generator=m.own), fc=nn.Linear(4, 4)).eval()
    model.own, before = own, own.get_state()
    with pytest.raises(fusescope.Error, match="Generator of its own, in randn"):
        fusescope.fuse(model, X)
    assert own.get_state().equal(before)


def test_a_branch_on_a_draw_is_not_blamed_on_the_input_alone():
    def body(m, x):
        first = x if x.sum() > 0 else -x
        return m.fc(first) if (torch.rand(()) + x.sum()) > 0 else x

    with pytest.warns(UserWarning, match="and on random numbers.* even on the example"):
        fusescope.fuse(Body(body, fc=nn.Linear(4, 4)).eval(), X)


def seeded(x):
    torch.manual_seed(3)
    return x + torch.randn(4)


def seeded_for_the_next_call(x):
    noise = torch.randn(4)
    torch.manual_seed(3)
    return x + noise


def forked(x):
    with torch.random.fork_rng():
        return x + torch.randn(4)


def one_mask_twice(x):
    state, first = torch.get_rng_state(), torch.dropout(x, 0.5, True)
    torch.set_rng_state(state)
    return first - torch.dropout(x, 0.5, True)


@pytest.mark.parametrize("function", [seeded, seeded_for_the_next_call, forked, one_mask_twice])
def test_a_model_that_sets_torchs_generator_is_refused(function):
    function(X)
    assert function(X).equal(function(X))  # A graph of its ops would draw anew each time.
    with pytest.raises(fusescope.Error, match=r"seeds or rewinds torch's generator, so that (randn|dropout)"):
        fusescope.fuse(function, X)


def test_an_op_with_nothing_to_draw_repeats_nothing():
    def function(x):
        return torch.cat([torch.randn(0, 4), torch.rand(0, 4), x + torch.randn(4)])

    fused, _ = fusescope.fuse(function, X)
    torch.manual_seed(5)
    wanted = function(X), function(X)
    torch.manual_seed(5)
    torch.testing.assert_close((fused(X), fused(X)), wanted)


def test_a_generator_that_the_model_does_not_hold_is_left_as_it_was():
    outside = torch.Generator().manual_seed(1)
    before = outside.get_state()
    fusescope.record(lambda x: x + torch.randn(4, generator=outside) + torch.rand(4, generator=outside), X)
    assert outside.get_state().equal(before)


def test_the_type_or_shape_of_a_draw_is_no_random_number():
    def function(x):
        return x * 2 if (x.type_as(torch.randn(1)) + torch.zeros_like(torch.rand(4))).sum() > 0 else x

    with pytest.warns(UserWarning, match="branched on its input's values, through"):
        fusescope.fuse(function, X)


@pytest.mark.parametrize("shapes", [None, [{0: torch.export.Dim.DYNAMIC}]])
def test_a_decomposed_program_keeps_the_checks_that_its_tokens_order(shapes, tmp_path):
    class Inverting(nn.Module):
        def forward(self, x):
            return torch.linalg.inv(torch.linalg.inv(x) * 2).relu()

    model, x = Inverting(), torch.rand(3, 2, 2) + 3 * torch.eye(2)
    program = torch.export.export(model, (x,), dynamic_shapes=shapes).run_decompositions()
    torch.export.save(program, tmp_path / "net.pt2")
    fused, _ = fusescope.fuse(torch.export.load(tmp_path / "net.pt2"), x)
    torch.testing.assert_close(fused(x * 4), model(x * 4))
    with pytest.raises(RuntimeError, match="singular"):
        fused(x * 0)
