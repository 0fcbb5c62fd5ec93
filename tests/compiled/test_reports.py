"""What the commands say and draw of torch.compile, from recordings alone."""

import json
from pathlib import Path

import pytest
from support import CASES, Graph, run, script


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    for name in ("broken", "mended"):
        run("record", f"{CASES}/compiling.py:{name}", "--compile", "-o", folder / f"{name}.fsr")
    return folder / "broken.fsr", folder / "mended.fsr"


def test_the_picture_has_kernels_a_cut_and_counts(files):
    run("export", files[0], "-o", "net.svg")
    picture = Path("net.svg").read_text()
    assert picture.count('class="break"') == 1
    assert picture.count('class="eager"') == 1
    assert picture.count(">library<") == 3

    run("export", files[0], "-o", "closed.svg", "--depth", "1")
    graph = Graph.export(files[0])
    inside = {op["id"] for op in graph.ops if graph.path_of(op)[:1] == ["gate"]}
    count = sum(bool(inside & set(each["ops"])) for each in graph.data["compile"]["kernels"])
    assert f"{len(inside)} ops, {count} kernels" in Path("closed.svg").read_text()

    run("export", files[0], "-o", "plain.svg", "--no-kernels")
    assert "kernel" not in Path("plain.svg").read_text()


def test_a_diff_says_that_the_break_is_gone(files):
    found = json.loads(run("diff", *files, "--json").stdout)["compile"]
    assert ([each["kind"] for each in found["breaks_removed"]], found["breaks_added"]) == (
        ["Data-dependent branching"],
        [],
    )
    assert found["after"]["graphs"] == 1
    assert "break removed" in run("diff", *files).stdout
    assert json.loads(run("diff", files[0], files[0], "--json").stdout)["compile"]["breaks_removed"] == []


def test_fuse_leads_with_what_inductor_misses_and_times_four_ways():
    script("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.norm = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16)

            def forward(self, x):
                x = self.norm(self.conv(x)).mean(1)
                return x * torch.sigmoid(x)
    """)
    options = "fuse", "net.py", "--input", "2x3x16x16", "--compile"
    found = json.loads(run(*options, "--json", "--time").stdout)
    verdicts = {each["rule"]: each["inductor"] for each in found["candidates"] if each["selected"]}
    assert verdicts == {"conv-bn": "missed", "silu": "same"}
    contest = found["plan"]["contest"]
    assert [each["name"] for each in contest] == ["eager", "ours", "Inductor", "ours, then Inductor"]
    assert all(each["seconds"] > 0 and each["ready"] > 0 for each in contest)

    text = run(*options).stdout
    assert text.splitlines()[1].startswith("conv-bn")
    assert "fuse_conv_bn_eval" in text
    assert "F.silu" not in text


def test_what_cannot_be_compiled_is_refused(files):
    assert "takes a Python model" in run("summary", "example:resnet", "--compile", status=2).stderr
    assert "is a recording" in run("summary", files[0], "--compile", status=2).stderr
    model = f"{CASES}/compiling.py:broken"
    assert "meta" in run("summary", model, "--compile", "--device", "meta", status=2).stderr
    assert "refuses its options" in run("summary", model, "--compile-option", "speed=11", status=2).stderr
