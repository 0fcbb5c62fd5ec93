"""What pip installs is the whole product but the window, PNG and PDF."""

import json
import subprocess
from pathlib import Path

import pytest
from support import run

FIXTURE = Path(__file__).parents[1] / "fixtures/format-2.fsr"
NET = """
import torch
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()
"""
MODEL = ("net.py", "--input", "1x3x8x8")


@pytest.fixture(autouse=True)
def net():
    Path("net.py").write_text(NET)


def recorders(user):
    return list(user.cache.glob("fusescope/recorders/*/_native*.so"))


@pytest.mark.parametrize("suffix", ["svg", "dot", "html"])
def test_it_draws_a_recording_as_the_app_does_and_compiles_nothing(user, suffix):
    before = recorders(user)
    assert user.run("fusescope", "export", FIXTURE, "--depth=all", "-o", f"pip.{suffix}").stderr == ""
    run("export", FIXTURE, "--depth=all", "-o", f"app.{suffix}")
    assert Path(f"pip.{suffix}").read_text() == Path(f"app.{suffix}").read_text()
    assert recorders(user) == before


def test_the_recorder_is_compiled_once_and_again_for_a_new_torch(user):
    first = user.run("fusescope", "export", *MODEL, "-o", "net.svg", "--timeout=60").stderr
    assert "Compiling the recorder once for torch" in first
    assert " s of about" in first
    assert "batch_norm" in Path("net.svg").read_text()
    assert user.run("fusescope", "export", *MODEL, "-o", "net.svg").stderr == ""
    upgraded = "import torch; torch.__version__ = type(torch.__version__)('9.0.0'); import fusescope"
    said = user.run("env", "CXX=false", user.python, "-c", upgraded, status=1).stderr
    assert "Compiling the recorder once for torch 9.0.0" in said
    assert "could not compile" in said
    assert "could not compile" in user.run("env", "CXX=env false", user.python, "-c", upgraded, status=1).stderr
    assert "g++-0, which CXX names" in user.run("env", "CXX=g++-0", user.python, "-c", upgraded, status=1).stderr


def test_it_summarises_fuses_and_saves(user):
    summary = json.loads(user.run("fusescope", "summary", *MODEL, "--json").stdout)
    assert summary["total"]["parameters"] == 4 * 3 * 3 * 3 + 4 + 2 * 4
    user.run("fusescope", "fuse", *MODEL, "--save", "fused.pt2")
    user.run(user.python, "-c", "import torch; torch.export.load('fused.pt2').module()(torch.ones(1, 3, 8, 8))")
    assert (
        json.loads(user.run("fusescope", "summary", "example:resnet", "--json").stdout)["total"]["parameters"]
        == 11_689_512
    )


def test_python_records_draws_and_compiles(user):
    program = """
import fusescope
x = torch.randn(1, 3, 8, 8)
print(fusescope.record(model, x).to_svg())
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="fusescope")(x), model(x))
assert len(fusescope.reports()) == 1
"""
    done = user.run(user.python, "-c", NET + program)
    assert "conv2d" in done.stdout
    assert "Graphviz" not in done.stderr


def test_it_follows_torch_compile_and_a_backward_pass(user):
    found = json.loads(user.run("fusescope", "summary", *MODEL, "--compile", "--json").stdout)["compile"]
    assert (found["errors"], [each["kind"] for each in found["kernels"]].count("library")) == ([], 1)
    phases = json.loads(user.run("fusescope", "summary", *MODEL, "--backward", "--json").stdout)["phases"]
    assert phases["backward"]["flops"] == phases["forward"]["flops"] == 2 * (4 * 6 * 6) * (3 * 3 * 3)


def test_a_fused_module_packs_its_weights_with_torchs_own_ops(user):
    program = """
import torch, fusescope
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, padding=1, groups=2), nn.Linear(8, 8)
    def forward(self, x):
        y = self.a(x).relu()
        y = (y + self.b(y)).mean((2, 3))
        return y + self.c(y)
model, x = Net().eval(), torch.randn(2, 3, 8, 8)
fused, report = fusescope.fuse(model, x)
print(report["plan"]["lowering"])
torch.testing.assert_close(fused(2 * x), model(2 * x), rtol=1e-4, atol=1e-5)
"""
    said = user.run("env", "FUSESCOPE_TUNE=0", user.python, "-c", program).stdout
    assert "Packs 3 weights" in said
    assert "Runs 2 residual sums" in said


@pytest.mark.parametrize(
    "arguments", [[], ["export", *MODEL, "-o", "net.png"], ["diff", FIXTURE, FIXTURE, "-o", "x.pdf"]]
)
def test_what_needs_the_app_says_how_to_get_it(user, arguments):
    assert "./run" in user.run("fusescope", *arguments, status=1).stderr


def test_it_calls_nothing_that_only_linux_has(user):
    files = [*user.venv.glob("lib/*/site-packages/fusescope/_kit/libfusescope_graph.a"), *recorders(user)]
    [program] = user.venv.glob("lib/*/site-packages/fusescope/_kit/fusescope-headless")
    for file in [*files, program]:
        called = subprocess.run(
            ["nm", "-u", *(["-D"] if file.suffix != ".a" else []), file], capture_output=True
        ).stdout
        assert [name for name in (b"prctl", b"mallopt") if name in called] == []
    assert b"/proc/cpuinfo" not in program.read_bytes()


def test_the_app_runs_a_model_in_that_python_and_installs_nothing_there(user):
    Path("net.py").write_text(NET + "import sys; print('runs in', sys.prefix)")
    before = user.run(user.python, "-m", "pip", "freeze").stdout
    done = user.run(
        Path(__file__).parents[2] / "build/bin/fusescope", "export", *MODEL, "--python=python3", "-o", "net.png"
    )
    assert f"runs in {user.venv}" in done.stderr
    assert Path("net.png").read_bytes().startswith(b"\x89PNG")
    assert user.run(user.python, "-m", "pip", "freeze").stdout == before


def test_a_model_in_cpp_takes_a_training_step(user):
    assert "Backward FLOPs" in user.run("fusescope", "summary", "example:resnet", "--backward").stdout
