"""Models whose later calls differ from their first. A fused one follows them, or refuses."""

import collections
import functools
import itertools
import random
import types

import numpy as np
import pytest
import torch
from calls import R, answered_when_fused, built, compare, compiled, net, results_of
from support import run
from torch import nn
from torch.nn import functional as F

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
FLOATS = [(R(4, 8),) for _ in range(5)]
TOKENS = [(torch.randint(20, (4,)),) for _ in range(5)]


def at_position(m, x):
    m.cache[m.pos] = m.fc(x).relu()
    m.pos += 1
    return m.cache.sum(0) * m.cache[0]


def up_to_position(m, x):
    m.pos.add_(1)
    return m.fc(x).relu()[: int(m.pos)].sum(0)


def after_warm_up(m, x):
    y = m.fc(x).relu()
    return y if m.pos.add_(1) > 2 else -y


def streaming(m, x):
    whole = torch.cat([m.tail, x])
    m.tail = whole[-2:]
    return m.fc(whole).relu()


def averaged(m, token):
    new = m.embed(token)
    m.h = new if m.h is None else (m.h + new) / 2
    return m.fc(m.h).relu()


def attending(m, token):
    m.keys.append(m.fc(x := m.embed(token)))
    return (x @ torch.cat(list(m.keys)).T).softmax(-1) @ torch.cat(list(m.keys))


def in_array(m, x):
    m.seen += 1
    return m.fc(x).relu() * float(m.seen[0])


def in_object(m, x):
    m.box.count += 1
    return m.fc(x).relu() * m.box.count


def much_later(m, x):
    m.step += 1
    return m.fc(x).relu() * (2 if m.step == 5 else 1)


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


def class_counter():
    class Net(nn.Module):
        calls = 0

        def forward(self, x):
            Net.calls += 1
            return x * x.sigmoid() + Net.calls

    return Net()


def closure_counter():
    count = 0

    def body(m, x):
        nonlocal count
        count += 1
        return m.fc(x).relu() * count

    return net(body)


def global_counter():
    scope = {"count": 0}
    exec("def body(m, x):\n global count\n count += 1\n return m.fc(x).relu() * count", scope)
    return net(scope["body"])


def embedding():
    return nn.Embedding(20, 8)


STATEFUL = {
    "a position buffer": (lambda: net(at_position, pos=torch.tensor(0), cache=torch.zeros(8, 4, 8)), FLOATS),
    "a slice up to a buffer": (lambda: net(up_to_position, pos=torch.tensor(0)), FLOATS),
    "a branch on a buffer": (lambda: net(after_warm_up, pos=torch.tensor(0)), FLOATS),
    "a streaming tail": (lambda: net(streaming, tail=torch.zeros(2, 8)), FLOATS),
    "an average of tokens": (lambda: net(averaged, embed=embedding(), h=None), TOKENS),
    "a list of keys": (lambda: net(attending, embed=embedding(), keys=[]), TOKENS),
    "a deque of keys": (lambda: net(attending, embed=embedding(), keys=collections.deque(maxlen=3)), TOKENS),
    "a NumPy array": (lambda: net(in_array, seen=np.zeros(1)), FLOATS),
    "an object": (lambda: net(in_object, box=types.SimpleNamespace(count=0)), FLOATS),
    "slots": (lambda: net(in_object, box=Slotted()), FLOATS),
    "an iterator": (lambda: net(lambda m, x: m.fc(x).relu() * next(m.counts), counts=itertools.count(1)), FLOATS),
    "a count that matters later": (lambda: net(much_later, step=0), FLOATS),
    "a class": (class_counter, FLOATS),
    "a closure": (closure_counter, FLOATS),
    "a global": (global_counter, FLOATS),
}
DRAWS = {
    "random": lambda m, x: m.fc(x).relu()[random.sample(range(4), 2)],
    "a random branch": lambda m, x: m.fc(x).relu() if random.random() < 0.6 else x,
    "NumPy": lambda m, x: m.fc(x).relu() + torch.from_numpy(np.random.randn(4, 8)).float(),
    "a torch number": lambda m, x: m.fc(x).relu()[:, (i := torch.randint(4, ()).item()) : i + 4],
    "a torch branch": lambda m, x: m.fc(x).relu() if torch.rand(()) < 0.5 else x,
    "a torch list": lambda m, x: m.fc(x).relu()[torch.randperm(4).tolist()],
}


def grouped(m, x, labels):
    y, members = m.fc(x).relu(), F.one_hot(labels).float()
    return sum(members[:, k] @ y for k in range(members.shape[1]))


def with_fallback(m, covariance):
    try:
        root = torch.linalg.cholesky(covariance)
    except RuntimeError:
        root = covariance.abs()
    return m.fc(root).relu()


def labelled(*rows):
    return [(R(4, 8), torch.tensor(row)) for row in rows]


LABELS = labelled([0, 0, 1, 1], [0, 1, 2, 3], [0, 0, 0, 0], [3, 1, 1, 2])
SIGNS = [(sign * R(4, 8).abs(),) for sign in (1, 1, -1)]
VALUES = {
    "one_hot": (grouped, LABELS),
    "unique": (lambda m, x, labels: m.fc(x).relu()[: len(labels.unique())], LABELS),
    "bincount": (lambda m, x, labels: m.fc(x).relu() * labels.bincount().numel(), LABELS),
    "repeat_interleave": (lambda m, x, n: (y := m.fc(x).repeat_interleave(n + 1, 0)).sum(0) / len(y), LABELS),
    "a boolean index": (lambda m, x, labels: m.fc(x).relu()[labels > 0].sum(0), LABELS),
    "tolist": (lambda m, x, labels: m.fc(x).relu()[: labels.tolist()[-1]].sum(0), LABELS),
    "item": (lambda m, x: m.fc(x).relu() * x.max().item(), FLOATS),
    "equal": (lambda m, x: m.fc(x).relu() if torch.equal(x, x.abs()) else x, SIGNS),
    "allclose": (lambda m, x: m.fc(x).relu() if torch.allclose(x, x.abs()) else x, SIGNS),
    "a branch": (lambda m, x: m.fc(x).relu() if x.sum() > 0 else x, SIGNS),
    "a failure that is caught": (with_fallback, [(-torch.eye(8),), (4 * torch.eye(8),)]),
    "a failure that did not come": (with_fallback, [(4 * torch.eye(8),)] * 2),
}
CASES = {
    **STATEFUL,
    **{name: (functools.partial(net, body), FLOATS) for name, body in DRAWS.items()},
    **{name: (functools.partial(net, body), calls) for name, (body, calls) in VALUES.items()},
}


@pytest.mark.parametrize("case", CASES)
def test_a_fused_module_is_right_or_refuses(case):
    assert answered_when_fused(*CASES[case]) != 0


# Dynamo itself gets these wrong, or raises, with any back end.
BEYOND_DYNAMO = ("NumPy", "a failure that is caught", "a deque of keys", "a global")


@pytest.mark.parametrize("case", [case for case in CASES if case not in BEYOND_DYNAMO])
def test_the_back_end_takes_every_call(case):
    build, calls = CASES[case]
    assert compare(compiled(built(build)), build, calls) == len(calls)


@pytest.mark.parametrize("case", ["a branch", "equal", "allclose"])
def test_a_branch_is_checked_in_each_call(case):
    assert answered_when_fused(*CASES[case]) == 2


def test_a_saved_file_checks_its_branch_too():
    _, calls = CASES["a branch"]
    torch.jit.script(built(Branching)).save("net.pt")
    torch.save(calls[0][0], "x.pt")
    assert "raises on inputs that go the other way" in run("fuse", "net.pt", "--input=x.pt", "--save=f.pt2").stderr
    saved = torch.export.load("f.pt2").module()
    assert compare(saved, Branching, calls[:2]) == 2
    with pytest.raises(RuntimeError, match="goes the other way"):
        saved(*calls[2])


class Branching(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)

    def forward(self, x):
        return F.linear(x, self.weight).relu() if x.sum() > 0 else x


class Totalling(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.total = nn.Linear(8, 8), torch.zeros(4, 8)

    def forward(self, x):
        self.total = self.total + self.fc(x).relu()
        return self.total.clone()


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = 0

    def forward(self, x):
        self.step += 1
        return x * x.sigmoid() if self.step < 9 else x


class Listing(nn.Module):
    def forward(self, x, lengths):
        ends: list[int] = lengths.tolist()
        return (x * x.sigmoid())[: ends[-1]].sum(0)


@pytest.mark.parametrize(
    ("kind", "calls", "said"),
    [(Totalling, FLOATS, "'total'"), (Counting, FLOATS, "'step'"), (Listing, LABELS, "tolist")],
)
@pytest.mark.parametrize("nested", [False, True])
def test_torchscript_that_is_not_pure_is_refused(kind, calls, said, nested):
    model = torch.jit.script(kind().eval())
    with pytest.raises(fusescope.Error, match=said):
        fusescope.fuse(net(lambda m, *args: m.inner(*args), inner=model) if nested else model, calls[0])


def test_a_literal_in_torchscript_is_no_state():
    def root(x):
        return torch.tensor(x.size(-1), dtype=torch.float).sqrt()

    scripted = torch.jit.script(root)
    assert answered_when_fused(lambda: net(lambda m, x: m.fc(x).relu() / scripted(x)), FLOATS) == 5


def test_a_torchscript_file_with_state_is_verified_but_not_saved():
    torch.jit.script(Totalling().eval()).save("net.pt")
    assert "'total'" in run("fuse", "net.pt", "--input=4x8", "--save=f.pt2", status=1).stderr
    assert "Saving would be refused" in run("fuse", "net.pt", "--input=4x8", "--verify").stdout


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_exported_program_writes_its_buffers_and_inputs_back(decomposed):
    def build():
        return net(lambda m, x: m.total.add_(m.fc(x.mul_(2)).relu()) * 2, total=torch.zeros(4, 8))

    program = torch.export.export(built(build), (R(4, 8),))
    program = program.run_decompositions() if decomposed else program
    torch.export.save(program, "net.pt2")
    run("fuse", "net.pt2", "--save=f.pt2")
    for module in (fusescope.fuse(program, FLOATS[0])[0], torch.export.load("f.pt2").module()):
        assert compare(module, build, FLOATS) == 5
        module(x := torch.ones(4, 8))
        assert x.unique().tolist() == [2]


def test_a_padded_encoder_is_right_for_any_mask():
    def build():
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()

    right = torch.arange(6)[None] >= torch.tensor([[6], [4]])
    calls = [(R(2, 6, 8), None, mask) for mask in (right, right.flip(0), right.flip(1))]
    assert answered_when_fused(build, calls) in (None, 2, 3)
    assert answered_when_fused(build, [(R(2, 6, 8), None, torch.zeros_like(right)), *calls]) in (None, 1, 4)
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        assert answered_when_fused(build, calls, fast_path=False) == 3
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


@pytest.mark.parametrize(
    "make", [lambda: torch.tensor([640.0, 480.0]), lambda: torch.tensor([640.0, 480.0])[:], lambda: torch.ones(2) * 7]
)
def test_a_caller_may_write_to_what_it_gets(make):
    model = net(lambda m, x: (m.fc(x).relu(), make()))
    for module in (fusescope.fuse(model, R(4, 8))[0], compiled(model)):
        module(R(4, 8))[1].mul_(2)
        assert torch.equal(module(R(4, 8))[1], make())


@pytest.mark.parametrize("place", ["attribute", "list", "closure"])
@pytest.mark.parametrize("why", ["dynamic", "exported", "export fails"])
def test_trying_export_does_not_advance_a_tensor_that_is_no_buffer(place, why):
    count = torch.zeros(1)

    class Counting(nn.Module):
        def forward(self, x):
            seen = (self.count if place == "attribute" else self.counts[0] if place == "list" else count).add_(1)
            asks = why == "export fails" or (why == "exported" and not torch.compiler.is_compiling())
            return x * seen if not asks or x.abs().sum() >= 0 else x

    model, x = Counting().eval(), torch.ones(2, 3)
    vars(model).update({"attribute": {"count": count}, "list": {"counts": [count]}}.get(place, {}))
    fused, _ = fusescope.fuse(model, x, **({"dims": "batch,_", "dynamic": "batch"} if why == "dynamic" else {}))
    assert count.item() == 0
    assert [fused(x)[0, 0].item() for _ in range(3)] == [1, 2, 3]
    assert count.item() == 0


@pytest.mark.parametrize("is_program", [False, True])
def test_a_dynamic_module_writes_to_buffers_of_its_own(is_program):
    class Summing(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))
            self.register_buffer("first", self.total[:1])
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x):
            self.total.add_(x.sum(0))
            return self.norm(x) * self.total + self.first + self.norm.running_mean

    x, model, twin = torch.rand(4, 3), Summing(), Summing()
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    fused, _ = fusescope.fuse(program, x) if is_program else fusescope.fuse(model, x, dims="batch,_", dynamic="batch")
    for size in (4, 2, 6):
        torch.testing.assert_close(fused(x := torch.rand(size, 3)), twin(x))
    torch.testing.assert_close(model.state_dict(), Summing().state_dict())


def test_a_dynamic_module_sees_its_writes_to_a_row_of_a_weight():
    class Decaying(nn.Linear):
        def __init__(self):
            super().__init__(4, 4)
            self.row = self.weight.detach()[1]

        def forward(self, x):
            y = super().forward(x)
            self.row.mul_(0.5)
            return y

    model, twin, x = Decaying().eval(), Decaying(), torch.ones(3, 4)
    twin.load_state_dict(model.state_dict())
    fused, _ = fusescope.fuse(model, x, dims="batch,_", dynamic="batch")
    with torch.no_grad():
        torch.testing.assert_close([fused(x) for _ in range(3)], [twin(x) for _ in range(3)])
    torch.testing.assert_close(model.row, twin.row * 8)


def test_a_tensor_outside_the_model_carries_its_writes_to_the_next_call():
    count = torch.zeros(1)
    fused, _ = fusescope.fuse(lambda x: x * count.add_(1), torch.ones(1))
    assert [fused(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]
    assert count.item() == 0


class WritesToLiteral(nn.Module):
    def forward(self, x):
        return torch.tensor([1.0, 2.0]).add_(x)


@pytest.mark.parametrize("is_scripted", [False, True])
def test_a_tensor_that_each_call_makes_carries_nothing_to_the_next(is_scripted):
    model = WritesToLiteral().eval()
    fused, _ = fusescope.fuse(torch.jit.script(model) if is_scripted else model, torch.ones(2))
    assert [fused(torch.ones(2)).tolist() for _ in range(3)] == [[2, 3]] * 3


@pytest.mark.parametrize("options", [{}, {"dims": "batch", "dynamic": "batch"}])
def test_state_that_the_first_call_leaves_outside_the_model_is_refused(options):
    state = []

    def counting(x):
        if not state:
            state.append(torch.zeros(1))
        return x * state[0].add_(1)

    with pytest.raises(fusescope.Error, match=r"second call.* writes to a tensor that the first did not find, at add_"):
        fusescope.fuse(counting, torch.ones(2), **options)


@pytest.mark.parametrize("options", [{}, {"dims": "batch", "dynamic": "batch"}])
def test_a_closure_that_keeps_the_first_input_is_refused(options):
    kept = []

    def forward(x):
        if not kept:
            kept.append(x.abs().max(0).values + x[0])
        return x / kept[0]

    with pytest.raises(fusescope.Error, match="A global variable may keep a value from the first call"):
        fusescope.fuse(forward, R(4, 8), **options)


def test_a_closure_that_keeps_a_table_is_fused():
    kept = []

    def forward(x):
        if not kept:
            kept.append(torch.arange(8.0).sin())
        return x * kept[0]

    fused, _ = fusescope.fuse(forward, R(4, 8))
    torch.testing.assert_close(fused(x := R(4, 8)), x * torch.arange(8.0).sin())


def test_a_closure_that_keeps_random_numbers_is_refused():
    kept = []

    def forward(x):
        if not kept:
            kept.append(torch.randn(8))
        return x * kept[0] + torch.rand(1)

    with pytest.raises(fusescope.Error, match="A global variable may keep a value from the first call"):
        fusescope.fuse(forward, R(4, 8))


def test_a_closures_tensor_that_only_the_first_call_sets_is_refused():
    count, starts = torch.zeros(1), [5]

    def forward(x):
        if starts:
            count.fill_(starts.pop())
        return x * count.add_(1)

    with pytest.raises(fusescope.Error, match="from its second call"):
        fusescope.fuse(forward, R(4, 8))


def test_a_table_that_is_made_of_a_fresh_layer_is_fused():
    @functools.cache
    def table():
        return nn.Linear(8, 1).weight.detach().fill_(2)

    fused, _ = fusescope.fuse(lambda x: x * table(), R(4, 8))
    torch.testing.assert_close(fused(x := R(4, 8)), 2 * x)


@pytest.mark.parametrize(
    "model",
    [
        net(lambda m, x: torch.poisson(x.abs() * 9) + torch.randn_like(x)),
        net(lambda m, x: m.lazy(x) + torch.randn_like(x), lazy=nn.LazyLinear(8)),
    ],
)
def test_a_draw_whose_place_in_the_generator_varies_is_fused(model):
    fused, _ = fusescope.fuse(model, R(4, 8))
    torch.testing.assert_close(results_of(fused, FLOATS), results_of(model, FLOATS))


@pytest.mark.parametrize("mask", [torch.ones(9, 9).tril()[:4, :8], torch.ones(8).expand(4, 8)])
def test_a_mask_that_is_a_slice_or_is_expanded_is_fused(mask):
    fused, _ = fusescope.fuse(lambda x, mask: (x * mask).relu(), (R(4, 8), mask))
    torch.testing.assert_close(fused(x := R(4, 8), mask), (x * mask).relu())
