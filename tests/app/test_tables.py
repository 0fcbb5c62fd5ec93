"""Summaries added up in other ways, and the trace for Perfetto."""

import csv
import io
import json
import unicodedata
from pathlib import Path

import pytest
import torch
from support import Body, Graph, run, script
from torch import nn

import fusescope

UP, DOWN = 2 * 3 * 8 * 16, 2 * 3 * 16 * 8  # FLOPs
PARAMETERS = 8 * 16 + 16 + 16 * 8 + 8


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x):
        hidden = self.up(x).relu()
        return x + self.down(hidden)


@pytest.fixture
def recording():
    blocks = nn.Sequential(*(Block() for _ in range(5)))
    made = fusescope.record(
        Body(lambda m, x: m.tied(m.tied(m.blocks(x))), blocks=blocks, tied=Block()), torch.ones(3, 8)
    )
    made.save("net.fsr")
    return made


def groups(recording, by):
    return {row["name"]: (row["calls"], row["flops"], row["parameters"]) for row in recording.summary(by=by)["groups"]}


def test_costs_add_up_by_op_class_and_source_with_each_parameter_once(recording):
    whole = (7 * (UP + DOWN), 6 * PARAMETERS)
    assert groups(recording, "op") == {"aten::linear": (14, *whole), "aten::relu": (7, 0, 0), "aten::add": (7, 0, 0)}
    assert groups(recording, "class") == {
        "Body": (1, *whole),
        "Sequential": (1, 5 * (UP + DOWN), 5 * PARAMETERS),
        "Block": (7, *whole),
        "Linear": (14, *whole),
    }
    line = Block.forward.__code__.co_firstlineno
    assert groups(recording, "source") == {
        f"{__file__}:{line + 1}": (14, 7 * UP, 6 * (8 * 16 + 16)),
        f"{__file__}:{line + 2}": (14, 7 * DOWN, 6 * (16 * 8 + 8)),
    }


def test_top_keeps_the_slowest_and_counts_the_rest(recording):
    times = {}
    for op in Graph.of(recording).ops:
        times[op["name"]] = times.get(op["name"], 0) + op["time_ns"]
    slowest = sorted(times.items(), key=lambda each: -each[1])[:2]
    rows = csv.DictReader(io.StringIO(run("summary", "net.fsr", "--by", "op", "--top", "2", "--csv").stdout))
    assert [(row["name"], int(row["time_ns"])) for row in rows] == slowest
    assert "Left out: 1 faster row." in recording.table(by="op", top=2)
    layers = recording.summary(3, top=3)["layers"]
    assert [layer["type"] for layer in layers] == ["Linear"] * 3
    assert "--top" in run("summary", "net.fsr", "--top", "0", status=2).stderr
    with pytest.raises(fusescope.Error, match="layer, op, class, source"):
        recording.summary(by="kind")


def test_repeats_share_a_row_in_the_text_alone(recording):
    def rows(*options):
        lines = run("summary", "net.fsr", "--depth", "3", *options).stdout.splitlines()
        return {line.strip().split("  ")[0]: line.split() for line in lines if "(" in line and "Peak" not in line}

    folded = rows()
    assert f"{5 * PARAMETERS:,}" in folded["blocks.0–4 (Block) ×5"]
    assert f"{PARAMETERS:,}" in folded["tied (Block) ×2"]
    assert {"up (Linear) ×5", "down (Linear) ×2"} <= folded.keys()
    assert "blocks.3 (Block)" in rows("--no-fold")
    assert len(json.loads(run("summary", "net.fsr", "--depth", "3", "--json").stdout)["layers"]) == 2 + 7 * 3


@pytest.mark.parametrize(
    ("called", "name"),
    [
        ([0, 1, 2, 0, 1, 2], "0–2"),
        ([11, 10, 9, 8], "11–8"),
        ([0, 1, 3], "(0, 1, 3)"),
        ([0, 5, 1], "(0, 1, 5)"),
        ([0, 1, 2, 3, 5, 6, 7], "(0–3, 5–7)"),
        ([0, 2, 4, 6, 8, 10], "(0, 2, …, 10)"),
        ([0, 2, 5, 7, 11], "(5 of 0–11)"),
    ],
)
def test_a_fold_names_only_the_layers_that_are_in_it(called, name):
    def chain(model, x):
        for index in called:
            x = model.blocks[index](x)
        return x

    blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)) for _ in range(12))
    made = fusescope.record(Body(chain, blocks=blocks).eval(), torch.ones(3, 4))
    assert f"blocks.{name} (Sequential) ×{len(called)}" in made.table(1)
    assert f"blocks.{name}.0 (Linear) ×{len(called)}" in made.table(2, top=2)
    assert f">blocks.{name}<" in made.to_svg(depth=1)


def test_a_fold_of_uneven_stages_claims_no_layer_that_is_not_there():
    def chain(model, x):
        for block in (block for stage in model.stages for block in stage):
            x = block(x)
        return x

    stages = nn.ModuleList(nn.ModuleList(Block() for _ in range(count)) for count in (3, 1, 2))
    assert "stages.*.* (Block) ×6" in fusescope.record(Body(chain, stages=stages), torch.ones(3, 8)).table()


def test_a_fold_of_unlike_names_claims_no_layer_between_them():
    blocks = nn.ModuleDict({name: Block() for name in "abcdefg"})
    model = Body(lambda m, x: m.d["g"](m.d["e"](m.d["c"](m.d["a"](x)))), d=blocks)
    assert "d.a, d.c and 2 more (Block) ×4" in fusescope.record(model, torch.ones(3, 8)).table()


def test_a_module_that_folded_layers_share_has_one_row():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(*(nn.Sequential(nn.Conv1d(4, 4, 1), shared) for _ in range(3)))
    (row,) = (line for line in fusescope.record(model, torch.ones(4, 4)).table().splitlines() if "(Linear)" in line)
    assert row.split()[:5] == ["0.1", "(Linear)", "×3", "4×4", "20"]


def test_a_trace_nests_layers_and_ops_as_the_trace_event_format_says(recording):
    run("export", "net.fsr", "--trace", "-o", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert all(event["ph"] in "BECM" and {"pid", "tid"} <= event.keys() for event in events)
    timed = [event for event in events if event["ph"] != "M"]
    assert [event["ts"] for event in timed] == sorted(event["ts"] for event in timed)

    graph, stack, seen = Graph.of(recording), [], []
    for event in timed:
        if event["ph"] == "B":
            assert graph.nodes[event["args"]["id"]]["parent"] == (stack[-1]["args"]["id"] if stack else None)
            stack.append(event)
        elif event["ph"] == "E":
            begin = stack.pop()
            seen.append(node := graph.nodes[begin["args"]["id"]])
            if node["kind"] == "op":  # Times are in microseconds.
                assert (begin["name"], 1000 * (event["ts"] - begin["ts"])) == (
                    node["name"],
                    pytest.approx(node["time_ns"]),
                )
    assert (stack, len(seen)) == ([], len(graph.ops) + len(graph.layers))
    live = [event["args"]["bytes"] for event in timed if event["ph"] == "C"]
    assert (live[0], max(live)) == (4 * 3 * (8 + 16), graph.data["memory"]["peak_bytes"])

    recording.export("same.json", trace=True)
    assert Path("same.json").read_text() == Path("trace.json").read_text()
    assert "End the name with .json" in run("export", "net.fsr", "--trace", "-o", "trace.svg", status=2).stderr


def test_the_slowest_rows_say_when_more_time_is_in_none():
    model = Body(lambda m, x: m.inner(x[0, :1]) + (x @ x).sum(), inner=nn.Identity())
    assert "--by op shows it" in fusescope.record(model, torch.ones(64, 64)).table(top=1)


def test_a_class_inside_itself_has_its_saved_activations_once():
    model = nn.Sequential(nn.Sequential(nn.Linear(8, 16), nn.Tanh()))
    table = fusescope.record(model, torch.randn(4, 8), backward=True).table(by="class")
    saved = {line.split()[0]: " ".join(line.split()[-2:]) for line in table.partition("\n\n")[0].splitlines()}
    assert (saved["Linear"], saved["Tanh"]) == (f"{4 * 8 * 4} B", f"{4 * 16 * 4} B")
    assert saved["Sequential"] == f"{4 * (8 + 16) * 4} B"


def test_record_and_summary_count_the_same_parameters():
    source = "net = nn.Linear(8, 16)\nnet.spare = nn.Linear(5, 5)"
    done = run("record", script(source), "--input", "2x8", "-o", "net.fsr")
    count = (8 * 16 + 16) + (5 * 5 + 5)
    assert f"{count} parameters" in done.stdout + done.stderr
    assert f"Parameters   {count}, with 30 that no op read" in run("summary", "net.fsr").stdout


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_layers_that_differ_only_in_what_a_mask_picks_share_a_row(dtype):
    def expert(m, x):
        return x + x[(x[:, 0] > m.bar).to(dtype)].relu().sum()

    model = nn.Sequential(*(Body(expert, bar=torch.tensor(bar)) for bar in (-1.5, -2.5, -3.5, -4.5)))
    assert "×3" in fusescope.record(model, -torch.arange(12.0).view(6, 2) / 2).table()


def test_columns_line_up_where_a_letter_is_two_wide():
    model = nn.Sequential()
    model.add_module("编码器", nn.Linear(8, 8))
    model.add_module("head", nn.Linear(8, 8))
    rows = [
        line for line in fusescope.record(model, torch.ones(3, 8)).table(fold=False).split("\n") if "Linear" in line
    ]
    starts = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in row[: row.index("3×8")]) for row in rows]
    assert starts == [starts[0]] * 2


def test_a_weight_that_is_viewed_after_a_branch_counts_for_its_layer():
    inner = Body(lambda m, x: x @ m.weight.t() if x.sum() > 0 else x, weight=nn.Parameter(torch.ones(4, 8)))
    layers = fusescope.record(nn.Sequential(inner), torch.ones(2, 8)).summary()["layers"]
    assert [layer["parameters"] for layer in layers] == [32, 32]
