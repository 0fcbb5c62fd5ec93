"""Cost, memory and values, against PyTorch's counters and against arithmetic."""

import csv
import io
import itertools
import json
import math
import time
from pathlib import Path

import corpus
import pytest
import torch
from cases.fusion import conv_bn, image
from support import Body, Graph, run, script
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

import fusescope

NOT_ALWAYS_COUNTED_BY_PYTORCH = ("scaled_dot_product_attention", "_grouped_mm", "_native_multi_head_attention")


class EachCount(FlopCounterMode):
    def __init__(self):
        super().__init__(display=False)
        self.counts, self.seen = [], set()

    def _count_flops(self, *arguments):
        self.seen.add(arguments[0])
        before = self.get_total_flops()
        result = super()._count_flops(*arguments)
        self.counts += [count] if (count := self.get_total_flops() - before) else []
        return result


def check_flops(model, args, kwargs):
    """Each op's FLOPs are the sum of the next few that PyTorch counts."""
    model.requires_grad_(False)
    with torch.no_grad():
        with EachCount() as counter:
            model(*args, **kwargs)
        graph = Graph.record(model, *args, **kwargs)
    is_written_out = torch.ops.aten._safe_softmax in counter.seen
    counts = counter.counts
    for op, name in zip(graph.ops, graph.op_names, strict=True):
        sums = list(itertools.accumulate(counts[:50]))
        if op["flops"] and name not in NOT_ALWAYS_COUNTED_BY_PYTORCH:
            assert op["flops"] in sums, op
            del counts[: sums.index(op["flops"]) + 1]
        elif name == "scaled_dot_product_attention" and counts[:2] == [op["flops"] / 2] * 2 and is_written_out:
            del counts[:2]
    assert counts == []
    assert graph.layers[0]["flops"] == sum(op["flops"] or 0 for op in graph.ops) > 0
    return graph


@pytest.mark.filterwarnings("ignore")
@pytest.mark.corpus
def test_flops_are_those_of_pytorchs_counter_op_by_op(name):
    model, args, kwargs = corpus.build(name)
    graph = check_flops(model, args, kwargs)
    read = sum(math.prod(each["shape"]) for each in graph.params if not each["buffer"])
    assert read + graph.data["unread_parameters"] == sum(each.numel() for each in model.parameters())


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: torch.einsum("bij,bkj->bik", x[0], x[1]),
        lambda m, x: torch.einsum("...ij,jk,kl", x, x[0, 0], x[0, 1]),
        lambda m, x: torch.tensordot(x, x, ([1, 2], [2, 3])),
        lambda m, x: x[0].baddbmm(x[0], x[1]),
        lambda m, x: F.conv_transpose2d(x, torch.ones(8, 2, 3, 3), stride=2, groups=2),
        lambda m, x: F.conv1d(x[0, 0], torch.ones(4, 4, 3), groups=2),
        lambda m, x: x[:, :1] @ x[0],
        lambda m, x: m.gru(x[0]),
    ],
)
def test_other_products_are_counted_too(body):
    check_flops(Body(body, gru=nn.GRU(8, 5, 2, bidirectional=True)), image(), {})


def test_what_pytorch_skips_is_counted_by_arithmetic_or_listed_as_unknown():
    def body(m, x):
        return F.scaled_dot_product_attention(x, x, x), m.lstm(x[0]), torch.linalg.inv(x)

    recording = fusescope.record(Body(body, lstm=nn.LSTM(8, 5)), image())
    graph = Graph.of(recording)
    assert graph.op("scaled_dot_product_attention")["flops"] == 2 * 2 * (2 * 8) * 8 * 8 * 8
    assert graph.op("lstm")["flops"] == 2 * (8 * 8) * 4 * 5 * (8 + 5)
    assert graph.op("linalg_inv")["flops"] is None
    assert recording.summary()["unknown_ops"] == {"aten::linalg_inv": 1}
    assert "unknown for linalg_inv" in recording.table()


def test_tied_parameters_count_once_and_frozen_ones_are_marked():
    model = nn.Sequential(nn.Embedding(10, 4), nn.Linear(4, 4), nn.Linear(4, 10, bias=False))
    model[2].weight = model[0].weight
    model[1].requires_grad_(False)
    recording = fusescope.record(model, torch.tensor([[1, 2, 3]]))
    rows = recording.summary()["layers"]
    assert [(row["parameters"], row["frozen_parameters"]) for row in rows] == [(60, 20), (40, 0), (20, 20), (40, 0)]
    assert (rows[2]["flops"], rows[2]["bytes"], rows[2]["shape"]) == (96, 4 * (12 + 20 + 12), [1, 3, 4])
    assert rows[2]["intensity"] == pytest.approx(96 / 176)
    assert "20 frozen" in recording.table()
    assert len(recording.summary(depth=0)["layers"]) == 1


def test_memory_counts_a_storage_once_and_until_its_last_use():
    def body(m, x):
        y = x.repeat(4)
        part = y[:10]
        return (x.repeat(2).sum() + part.relu_()).sum()

    graph = Graph.record(Body(body), torch.ones(100))
    assert [op["live_bytes"] - 400 for op in graph.ops] == [1600, 1600, 2400, 2404, 1604, 1644, 44]
    assert graph.data["memory"]["op"] == graph.op("sum")["id"]
    assert [each["bytes"] for each in graph.data["memory"]["tensors"]] == [1600, 800, 400, 4]


def test_memory_is_given_before_and_after_the_plan():
    (x,) = image()
    memory = fusescope.record(conv_bn(lambda m, x: m.bn(m.conv(x))), x).summary()["memory"]
    assert (memory["peak_bytes"], memory["peak_bytes_fused"]) == (3 * x.nbytes, 2 * x.nbytes)


def test_statistics_are_pytorchs_and_point_to_the_first_nan():
    x = torch.tensor([-1.0, 0.0, 2.0, 5.0])
    recording = fusescope.record(Body(lambda m, x: torch.empty(4).copy_(x * 2).log().exp()), x, stats=True)
    with pytest.warns(UserWarning, match=r"first NaN was made by log at test_costs.py:\d+, given values from -2 to 10"):
        graph = Graph.of(recording)
    assert graph.data["first_nan"] == graph.op("log")["id"]
    expected = {"min": -1, "max": 5, "mean": 1.5, "std": x.std().item(), "nan": 0, "inf": 0}
    assert graph.nodes[graph.inputs[0]]["stats"] == pytest.approx(expected)
    logged = graph.nodes[graph.after[graph.op("log")["id"]][0]["to"]]["stats"]
    assert (logged["nan"], logged["inf"], logged["max"]) == (1, 1, pytest.approx(math.log(10)))
    assert graph.op_names == ["empty", "mul", "copy_", "log", "exp"]


def test_a_repeat_in_another_order_gives_each_layer_its_own_time():
    @torch.library.custom_op("test::nap", mutates_args=())
    def nap(x: torch.Tensor, seconds: float) -> torch.Tensor:
        time.sleep(seconds)
        return x.clone()

    orders = iter([1, -1])
    layers = {"quick": Body(lambda m, x: nap(x, 0.0)), "slow": Body(lambda m, x: nap(x, 0.5))}
    model = Body(lambda m, x: [each(x) for each in [m.quick, m.slow][:: next(orders)]], **layers)
    times = {
        each["name"]: each["time_ns"] for each in Graph.of(fusescope.record(model, torch.ones(1), repeat=1)).layers
    }
    assert times["slow"] >= 0.5e9 > times["quick"]


def test_repeats_give_warm_times():
    script("""
    import time
    calls = []

    @torch.library.custom_op("test::slow_at_first", mutates_args=())
    def slow_at_first(x: torch.Tensor) -> torch.Tensor:
        time.sleep(0 if calls else 3)
        calls.append(print("pass"))
        return x + 1

    class Net(nn.Module):
        def forward(self, x):
            return slow_at_first(x)
    """)
    graph = Graph.export("net.py", "--input=4", "--repeat=3")
    assert (graph.data["repeat"], graph.stderr.split().count("pass")) == (3, 4)
    assert graph.ops[0]["time_ns"] < 3e9


@pytest.mark.parametrize("by", ["time", "flops", "bytes", "params", "dtype"])
def test_heat_changes_the_colours_and_has_a_legend(by):
    recording = fusescope.record(conv_bn(lambda m, x: m.bn(m.conv(x)).half().relu()), image())
    legend = {"time": "Time", "flops": "FLOPs", "bytes": "Bytes", "params": "Parameters", "dtype": "float16"}[by]
    assert legend.lower() in recording.to_svg(color_by=by).lower()
    assert recording.to_dot(color_by=by) != recording.to_dot()


def test_a_name_stays_text_in_a_spreadsheet():
    model = nn.Sequential()
    model.add_module('=SUM(1,"2")', nn.Linear(4, 2))
    fusescope.record(model, torch.ones(4)).save("net.fsr")
    run("export", "net.fsr", "-o", "net.csv")
    for text in (run("summary", "net.fsr", "--csv").stdout, Path("net.csv").read_text()):
        row = list(csv.DictReader(io.StringIO(text)))[1]
        assert (row["layer"], row["parameters"], row["flops"]) == ('\'=SUM(1,"2")', "10", "16")


def test_a_cpp_model_has_statistics_and_repeats():
    summary = json.loads(run("summary", "example:resnet", "--json", "--stats", "--repeat=1").stdout)
    assert (summary["total"]["parameters"], summary["repeat"], summary["first_nan"]) == (11_689_512, 1, None)


@pytest.mark.parametrize("options", [["--repeat=0"], ["--json", "--csv"], ["--depth=-1"], ["--dims=a,,b"]])
def test_a_wrong_option_is_wrong_usage(options):
    assert options[-1].split("=")[0] in run("summary", "example:resnet", *options, status=2).stderr


def test_a_layers_output_is_not_the_mask_that_it_makes_last():
    model = Body(lambda m, x: (m.fc(x), x[:, :3] > 0), fc=nn.Linear(4, 7))
    assert fusescope.record(model, torch.ones(2, 4)).summary()["layers"][0]["shape"] == [2, 7]
