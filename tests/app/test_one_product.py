"""The command line, Python and the two workers give the same answers."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import Body, Graph, error_of, run, script
from torch import nn

import fusescope

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def test_python_reports_without_starting_the_app_and_as_the_app_does(monkeypatch):
    file = FIXTURES / "format-1.fsr"
    printed = [
        json.loads(run(*command, "--json").stdout)
        for command in (("summary", file), ("fuse", file), ("diff", file, file))
    ]
    for name in ("net.json", "net.svg", "net.dot"):
        run("export", file, "-o", name, "--fusions", "--depth=3")
    monkeypatch.setattr(subprocess, "Popen", None)
    recording = fusescope.Recording.load(file)
    assert [recording.summary(), recording.fusions(), recording.diff(recording)] == printed
    assert recording.to_dict() == json.loads(Path("net.json").read_text())
    assert recording.to_svg(3, fusions=True) == Path("net.svg").read_text()
    assert recording.to_dot(3, fusions=True) == Path("net.dot").read_text()


def test_python_has_the_app_paint_with_the_same_options():
    file = FIXTURES / "format-1.fsr"
    Path("style.json").write_text('{"theme": "dark"}')
    run("export", file, "-o", "app.png", "--depth=0", "--no-fold", "--left-to-right", "--style=style.json")
    fusescope.Recording.load(file).export("python.png", 0, style={"theme": "dark"}, fold=False, left_to_right=True)
    assert Path("python.png").read_bytes() == Path("app.png").read_bytes()


def test_an_error_has_a_code_a_cause_and_a_next_step_that_survive_pickling():
    with pytest.raises(fusescope.Error) as raised:
        fusescope.Recording.load(FIXTURES / "format-1.fsr").fusions("nope")
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.code, error.cause) == ("usage", "There is no rule called 'nope'.")
        assert str(error) == f"{error.cause}\n{error.next_step}"


def test_a_key_is_a_hash_of_what_a_plan_file_says():
    report = json.loads(
        run("fuse", FIXTURES / "format-2.fsr", "--json", "--plan", FIXTURES / "format-1.plan.json").stdout
    )
    keys = set()
    for entry in json.loads((FIXTURES / "format-1.plan.json").read_text())["fusions"]:
        fields = [entry["rule"], 0, *(op[name] for op in entry["ops"] for name in ("layer", "call", "op", "position"))]
        key = 0xCBF29CE484222325
        for byte in "".join(f"{field}\0" for field in fields).encode():
            key = (key ^ byte) * 0x100000001B3 % 2**64
        keys.add(f"{key:016x}")
    assert {each["key"] for each in report["candidates"] if each["selected"]} == keys


def test_a_search_that_is_cut_short_says_so():
    def body(m, x):
        x = m.fc(x)
        for _ in range(40):
            x = x * 1.5
        return x

    recording = fusescope.record(Body(body, fc=nn.Linear(4, 4)), torch.ones(2, 4))
    assert recording.fusions()["plan"]["unsettled_rules"] == ["affine-fold"]
    recording.save("net.fsr")
    assert "affine-fold still had matches" in run("fuse", "net.fsr").stdout


class Tokens(nn.Module):
    def forward(self, input_ids, gain):
        return input_ids * gain


def test_both_workers_make_the_same_inputs():
    torch.jit.script(Tokens()).save("net.pt")
    given = ["--input=input_ids=2x16", "--input=gain=16", "--stats"]
    inputs = []
    for graph in (Graph.export("net.pt", *given), Graph.export("net.pt", *given, f"--python={sys.executable}")):
        assert graph.field(graph.inputs, "dtype") == ["int64", "float32"]
        inputs.append(graph.field(graph.inputs, "stats"))
    assert inputs[0] == inputs[1]


class Assigns(nn.Module):
    def __init__(self):
        super().__init__()
        self.h = torch.zeros(4)

    def forward(self, x):
        self.h = (x + self.h).tanh()
        return self.h


class Appends(nn.Module):
    seen: list[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        return torch.stack(self.seen).mean(0)


@pytest.mark.parametrize(("kind", "named"), [(Assigns, "'h'"), (Appends, "'seen'")])
def test_torchscript_is_checked_for_state_before_it_is_saved(kind, named):
    model = torch.jit.script(nn.Sequential(kind()).eval())
    model.save("net.pt")
    assert f"the model changes {named}" in run("fuse", "net.pt", "--input=4", "--save=out.pt2", status=1).stderr
    assert not Path("out.pt2").exists()
    with pytest.raises(fusescope.Error, match=f"the model changes {named}"):
        fusescope.fuse(model, torch.randn(4))
    assert torch.equal(model(x := torch.randn(4)), kind()(x))


def test_the_report_tells_of_the_layout_and_the_kernels_that_are_in_the_file():
    script("""
        def build():
            return nn.Sequential(*[nn.Conv2d(8, 8, 3), nn.ReLU()] * 3).eval(), torch.randn(1, 8, 32, 32)
    """)
    report = json.loads(run("fuse", "net.py:build", "--time", "--json", "--save=fused.pt2").stdout)
    passes = {each["pass"]: each["effect"] for each in report["plan"]["lowering"]}
    ops = [str(node.target) for node in torch.export.load("fused.pt2").graph.nodes]
    assert passes["kernels"] == "Runs 3 fused kernels in oneDNN."
    assert ops.count("mkldnn._convolution_pointwise.default") == 3
    assert ("layout" in passes) == ("aten.permute.default" in ops)


def test_a_built_in_example_is_saved():
    assert "Lowering\n  fold: " in run("fuse", "example:qat", "--save=fused.pt2").stdout
    assert torch.export.load("fused.pt2").module()(torch.randn(1, 3, 32, 32)).shape == (1, 16, 32, 32)


def test_a_fused_module_that_version_0_1_pickled_still_runs_and_guards():
    fused = pickle.loads((FIXTURES / "fused-0.1.pickle").read_bytes())
    assert error_of(fused(x := torch.randn(4)), x * x.sigmoid()) < 1e-6
    with pytest.raises(fusescope.Error, match="shape"):
        fused(torch.ones(5))


def test_a_fused_modules_state_dict_has_the_names_that_version_0_1_gave_it():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2)).eval()
    assert set(fusescope.fuse(model, torch.randn(2, 4))[0].state_dict()) == {"w23", "w27", "w34_3_weight", "w35_3_bias"}


def test_a_caption_may_come_from_a_file_name_that_is_not_utf_8():
    assert "a\ufffdb" in fusescope.Recording.load(FIXTURES / "format-2.fsr").to_svg(caption="a\udcffb")


@pytest.mark.parametrize("rules", ["silu, gelu", "silu,gelu,", ["silu,gelu"], ["silu", " gelu"]])
def test_python_takes_rules_as_the_command_line_does(rules):
    model, x = Body(lambda _, x: (x * x.sigmoid()).exp().sin()), torch.randn(4, 8)
    for report in (fusescope.record(model, x).fusions(rules), fusescope.fuse(model, x, rules=rules)[1]):
        assert [each["rule"] for each in report["candidates"]] == ["silu"]
