"""Which Python runs a model, and what it sees of ours."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import run, script

ROOT = Path(__file__).parents[2]


@pytest.fixture
def active():
    """The variables of a shell in which a venv is active. It has our torch, and a package of its own."""
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "my env"], check=True)
    [packages] = Path("my env").glob("lib/*/site-packages")
    (packages / "only_here.py").write_text("")
    venv = Path("my env").absolute()
    others = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CONDA"))}
    return others | {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:/usr/bin:/bin"}


def start(*arguments, env, status=0):
    done = subprocess.run([ROOT / "run", *arguments], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("python", ["python3", "my env", "my env/bin/python"])
def test_the_named_python_gets_the_callers_environment(active, python):
    net = script("""
    import os, site, sys, only_here
    leaks = [name for name in os.environ if name.startswith(("PYTHON", "CONDA"))]
    print(sys.prefix, site.ENABLE_USER_SITE, os.environ["PATH"], leaks)
    model = nn.ReLU()
    """)
    said = start("summary", net, "--input=2", "--python", python, env=active).stderr
    assert said == f"{active['VIRTUAL_ENV']} True {active['PATH']} ['PYTHONHASHSEED']\n"


def test_a_failed_import_names_the_active_python_only_if_that_would_do(active):
    option = f"--python {shlex.quote(active['VIRTUAL_ENV'] + '/bin/python')}"
    assert option in start("summary", script("import only_here"), env=active, status=1).stderr
    said = start("summary", script("import nowhere"), env=active, status=1).stderr
    assert "Install 'nowhere'" in said
    assert option not in said


@pytest.mark.skipif(torch.accelerator.current_accelerator() is not None, reason="this torch is not for the CPU alone")
@pytest.mark.parametrize(("code", "device"), [("", "cuda:1"), ("", "mps"), (".cuda()", "cpu")])
def test_an_accelerator_that_this_torch_lacks_is_blamed_on_torch(code, device):
    said = run("summary", script(f"model = nn.Linear(2, 2){code}"), "--input=2", f"--device={device}", status=1).stderr
    assert "for the CPU alone" in said
    assert "--python" in said


def test_a_python_without_torch_is_told_so():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    assert "cannot import what fusescope needs" in run("summary", script(""), "--python=bare", status=1).stderr


def test_without_a_display_the_example_is_a_page(active):
    (page := ROOT / "build/example.html").unlink(missing_ok=True)
    assert str(page) in start(env=active).stdout
    assert "layer1" in page.read_text()


def test_nothing_needs_torch_jit():
    program = """
    import inspect, sys
    class Gone(type(sys)):  # For us. torch still uses it.
        def __getattribute__(self, name):
            if inspect.currentframe().f_back.f_globals["__name__"].startswith("fusescope"):
                raise AttributeError(name)
            return super().__getattribute__(name)
    torch.jit.__class__ = Gone
    import fusescope, fusescope._worker
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(1, 3, 8, 8)
    assert "batch_norm" in fusescope.record(model, x).to_svg()
    torch.testing.assert_close(fusescope.fuse(model, x)[0](x), model(x))
    """
    assert subprocess.run([sys.executable, script(program)], check=False).returncode == 0


@pytest.mark.parametrize(
    ("python", "status", "said"),
    [(".", 1, "has no bin/python"), ("false", 1, "ended before it loaded"), ("", 0, "an empty path")],
)
def test_what_is_no_python_is_not_taken_for_one(python, status, said):
    assert said in run("summary", script("model = nn.ReLU()"), "--input=2", "--python", python, status=status).stderr
