"""The first NaN is a real one, and where its maker is in doubt the report says so."""

import re

import pytest
import torch
from support import Body, Graph
from torch import nn
from torch.nn import functional as F
from torchvision.ops import FrozenBatchNorm2d

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.tensor([[0.0, 1], [2, 3]])


def sentence(recording):
    return "".join(line for line in recording.table().splitlines() if "first NaN" in line)


@pytest.fixture
def empty_is_nan():
    torch.use_deterministic_algorithms(True)
    assert torch.empty(1).isnan().all()
    yield
    torch.use_deterministic_algorithms(False)


def by_masks(x):
    out, mask = torch.empty_like(x), x > 1
    out[mask] = x[mask]
    out[~mask] = x[~mask]
    return out


def by_rows(x):
    out = torch.empty_like(x)
    out[0] = x[0]
    out[1] = x[1]
    return out.view(-1)


FILLINGS = {
    "masks": by_masks,
    "rows": by_rows,
    "index_copy": lambda x: torch.empty_like(x).index_copy_(0, torch.tensor([0]), x[:1])[0],
    "masked_fill": lambda x: torch.empty_like(x).masked_fill_(x > 1, 1).masked_fill_(x <= 1, 2),
    "scatter": lambda x: torch.empty_like(x).scatter(0, torch.zeros(1, 2).long(), x)[0],
    "diagonal": lambda x: torch.empty_like(x).fill_diagonal_(1).diagonal(),
    "moved": lambda x: F.pad(torch.cat([torch.empty_like(x).double().repeat(2, 1), x]), (1, 1)).copy_(x[0, 0]),
    "grown": lambda x: x.clone().resize_(9).view(3, 3)[0],
}


@pytest.mark.parametrize("fill", FILLINGS.values(), ids=FILLINGS)
def test_memory_that_is_not_filled_yet_has_no_statistics(fill, empty_is_nan):
    graph = Graph.of(fusescope.record(lambda x: fill(x) * 2, X, stats=True))
    assert graph.data["first_nan"] is None
    assert [node["id"] for node in graph.nodes if (node.get("stats") or {}).get("nan")] == []
    assert graph.nodes[graph.outputs[0]]["stats"]["max"] == (fill(X) * 2).max()


def test_a_nan_in_a_part_of_a_complex_number_is_not_blamed_on_its_reader():
    def phase(x):
        z = torch.fft.rfft(x * 0)
        return (z / z.abs()).real + 1

    assert re.search(
        r"made by div .* magnitudes from 0 to 0, .* 0\.$", sentence(fusescope.record(phase, X, stats=True))
    )
    given = torch.complex(X / X, X)
    assert "before any op, in the input" in sentence(fusescope.record(lambda z: z.real + 1, given, stats=True))


def test_a_complex_tensor_has_the_statistics_of_its_magnitudes():
    z = torch.tensor([3 + 4j, -1j, complex(torch.inf, torch.nan), complex(0, torch.inf)]).conj()
    graph = Graph.of(fusescope.record(torch.neg, z, stats=True))
    wanted = {"min": 1, "max": 5, "mean": 3, "std": 8**0.5, "nan": 1, "inf": 1}
    assert graph.nodes[graph.inputs[0]]["stats"] == pytest.approx(wanted)


def summed_by_index(x):
    out = torch.empty_like(x).index_copy_(0, torch.tensor([0, 1]), (x + 1) / 0)
    return out.index_add_(0, torch.tensor([0, 1]), (x + 1) / -0.0)


@pytest.mark.parametrize("then", [lambda y: y, torch.sin])
@pytest.mark.parametrize(
    ("body", "maker"),
    [
        (summed_by_index, "index_add_"),
        (lambda x: torch.cat([torch.empty(0, 2), x]).masked_fill(x == 0, torch.nan), "masked_fill"),
    ],
)
def test_a_real_nan_in_what_empty_made_is_found(body, maker, then):
    assert f"made by {maker} " in sentence(fusescope.record(lambda x: then(body(x)), X, stats=True))


def test_what_is_looked_up_by_an_inverted_permutation_is_measured():
    def body(x):
        order = torch.tensor([1, 0])
        return x.index_select(0, torch.empty_like(order).scatter_(0, order, torch.arange(2))).flip(0).t()

    graph = Graph.of(fusescope.record(body, X, stats=True))
    assert graph.nodes[graph.after[graph.op("index_select")["id"]][0]["to"]]["stats"]["max"] == 3


def test_a_nan_gradient_that_a_hook_asks_about_is_still_found():
    model = Body(lambda m, x: m.p.sqrt() * x, p=nn.Parameter(X.clone()))
    answers = []
    model.p.register_post_accumulate_grad_hook(lambda p: answers.append(p.grad.isnan()))
    assert "the backward of sqrt" in sentence(fusescope.record(model, X, backward=True, stats=True))


def test_a_buffer_is_measured_once_every_row_is_written():
    graph = Graph.of(fusescope.record(by_rows, X, stats=True))
    assert graph.nodes[graph.outputs[0]]["stats"]["mean"] == X.mean()


def test_what_a_held_buffer_had_before_it_was_overwritten_does_not_count():
    def held(body):
        return sentence(fusescope.record(Body(body, buffer=torch.full((2, 2), torch.nan)), X, stats=True))

    assert held(lambda m, x: torch.mul(x, 2, out=m.buffer)) == ""
    assert held(lambda m, x: m.buffer[0].copy_(x[0])) == ""
    assert held(lambda m, x: (torch.split_with_sizes_copy(x, [2], out=[m.buffer]), x + 1)[1]) == ""
    assert "in the held 'buffer'" in held(lambda m, x: torch.mul(m.buffer, x, out=m.buffer))
    assert "in the held 'buffer'" in held(lambda m, x: m.buffer[0].add_(x[0]))
    assert "in the held 'buffer'" in held(lambda m, x: (m.buffer[0].copy_(x[0]), m.buffer))


def through_numpy(x):
    (y := x + 1).numpy()[0, 0] = float("nan")
    return y.sin()


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        (lambda x: (-x).to_sparse().sqrt().to_dense(), "Or it came from sqrt"),
        (lambda x: torch.empty_like(x).masked_fill_(x > 1, 1).sin(), "Or it came from empty_like"),
        (through_numpy, "Or code outside torch wrote it"),
    ],
)
def test_a_nan_that_may_be_older_than_its_op_says_so(body, doubt, empty_is_nan):
    assert doubt in sentence(fusescope.record(body, X, stats=True))


def test_a_nan_from_measured_operands_is_not_in_doubt():
    said = sentence(fusescope.record(lambda x: x.view(-1) / x.flatten(), X, stats=True))
    assert ("made by div" in said, "Or " in said) == (True, False)
    said = sentence(fusescope.record(lambda x: torch.mul((x + 1) / 0, x, out=torch.empty_like(x)), X, stats=True))
    assert "given 4 infinite values, and values from 0 to 3. Those infinities may come from div at" in said
    assert "Or " not in said


@pytest.mark.parametrize(
    ("options", "maker"),
    [({"foreach": False}, "addcdiv_"), ({"foreach": True}, "_foreach_addcdiv_"), ({"fused": True}, "_fused_adamw_")],
)
def test_an_optimizer_that_divides_zero_by_zero_is_named(options, maker):
    model = nn.Linear(2, 2, bias=False)
    optimizer = torch.optim.AdamW(model.parameters(), eps=0, **options)
    with fusescope.Recorder(model, backward=True, stats=True) as recorder:
        model(X[:1]).sum().backward()
        optimizer.step()
        model(X)
    assert model.weight.isnan().any()
    assert f"made by {maker} " in sentence(recorder.recording)


@pytest.mark.parametrize("harmless", [torch.linalg.vector_norm, torch.sinc, lambda b: F.normalize(b, dim=0)])
def test_a_nan_that_torchs_own_formula_masks_is_passed_over(harmless):
    def record(body):
        model = Body(body, a=nn.Parameter(torch.ones(2, 2)), b=nn.Parameter(torch.zeros(2)))
        recording = fusescope.record(model, X, backward=True, stats=True)
        model(X).backward()
        assert model.b.grad.isfinite().all()
        return sentence(recording)

    assert record(lambda m, x: (m.a * x).sum() + harmless(m.b).sum()) == ""
    assert "the backward of mul" in record(lambda m, x: (m.a * x).sqrt().sum() + harmless(m.b).sum())


def test_a_tensor_whose_storage_was_freed_is_not_read():
    freed = torch.ones(1000)
    freed.untyped_storage().resize_(0)
    data = fusescope.record(Body(lambda m, x: x + m.freed.new_ones(1), freed=freed), X, stats=True).to_dict()
    assert [node.get("stats") for node in data["nodes"] if node["name"] == "freed"] == [None]


def test_only_the_values_that_the_op_read_are_given():
    recording = fusescope.record(lambda x: torch.log(x * 0 - 100, out=torch.full(x.shape, 7.0)), X, stats=True)
    assert sentence(recording).endswith("given values from -100 to -100.")


def test_a_harmless_nan_does_not_hide_the_one_that_spoils_a_gradient():
    def forward(model, x):
        return (model.bad(x) * 0).pow(0.5).sum() + (model.good(x).relu().sqrt() * 0).sum()

    model, x = Body(forward, bad=nn.Linear(4, 4), good=nn.Linear(4, 64)), torch.randn(3, 4)
    text = sentence(fusescope.record(model, x, backward=True, stats=True))
    model(x).backward()
    assert model.good.weight.grad.isfinite().all() and model.bad.weight.grad.isnan().all()
    harmless, _, lasting = text.partition("That NaN was not seen to reach an output or a gradient.")
    assert "The first NaN was made by div in the backward of sqrt" in harmless
    assert "The first that did was made by mul in the backward of mul" in lasting
    assert "Those infinities may come from pow in the backward of pow" in lasting


def story_of(function, x):
    return sentence(fusescope.record(function, x, stats=True)).removeprefix("The first NaN")


def test_an_overflow_is_named_beside_a_mask_as_the_cause_of_a_nan():
    def attend(x):
        mask = torch.full((3, 3), -torch.inf).triu(1).half()
        return ((x * x).add(1) + mask).softmax(-1)

    assert re.search(
        r"may come from full at \S+, or mul at \S+\.\s*$", story_of(attend, torch.full((3, 3), 300.0).half())
    )


def test_an_overflow_is_named_although_its_op_also_adds_a_mask():
    def attend(q):
        mask = torch.full((1, 3, 3), -torch.inf).triu(1).half()
        return torch.baddbmm(mask, q, q.mT).softmax(-1)

    assert ", or baddbmm at" in story_of(attend, torch.full((1, 3, 4), 200.0).half())


def test_infinities_do_not_come_from_a_tensor_that_only_gave_its_type():
    def forward(x):
        other = torch.full((1,), torch.inf).double()
        return (large := x.exp().type_as(other)) - large

    assert re.search(r"may come from exp at \S+\.\s*$", story_of(forward, torch.full((3,), 300.0)))


@pytest.mark.parametrize("end", [lambda out: out * 2, lambda out: (out, (out[2:] - 5).sqrt())])
def test_a_nan_that_is_written_through_a_view_is_seen_to_reach_the_output(end):
    def forward(x):
        (out := x.clone())[:2].log_()
        return end(out)

    story = story_of(forward, torch.tensor([-1.0, 0, 1, 2]))
    assert story.startswith(" was made by log_") and "not seen to reach" not in story


@pytest.mark.parametrize("value", [-1, torch.nan])
def test_the_copy_with_the_first_nan_is_drawn_apart_from_its_fold(value):
    blocks = [Body(lambda m, x: x + m.fc(x) * m.fc.bias.sqrt(), fc=nn.Linear(4, 4)) for _ in range(5)]
    for block in blocks:
        nn.init.ones_(block.fc.bias)
    blocks[2].fc.bias.data[0] = value
    svg = fusescope.record(nn.Sequential(*blocks), torch.ones(2, 4), stats=True).to_svg()
    assert svg.count(">×2<") == 2
    assert ">×5<" not in svg
    assert (">the first NaN<" if value == -1 else ">an operand has the first NaN<") in svg


@pytest.mark.parametrize(("value", "mark"), [(-1, "its weights have"), (torch.nan, "an operand has")])
def test_a_nan_that_is_folded_into_a_weight_is_marked_on_the_fused_op(value, mark):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), FrozenBatchNorm2d(4)).eval()
    model[1].running_var[0] = value
    svg = fusescope.record(model, torch.ones(1, 4, 3, 3), stats=True).to_svg("all", fused=True)
    assert "rsqrt" not in re.findall(r">([^<>]+)</text>", svg)
    assert f">{mark} the first NaN<" in svg


@pytest.mark.parametrize(("written", "read"), [(slice(None), slice(1)), (slice(1), slice(None))])
def test_no_range_is_given_from_before_a_write_through_another_view(written, read):
    def function(x):
        whole = x + 1
        seen = whole[read]
        whole[written].sub_(5)
        return seen.sqrt()

    said = sentence(fusescope.record(function, torch.zeros(2), stats=True))
    assert re.search(r"first NaN was made by sqrt at test_nans.py:\d+\.$", said)
