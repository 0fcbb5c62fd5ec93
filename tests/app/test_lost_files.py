"""No command destroys a file, or leaves one or a process behind."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import Body, Graph, run, script
from torch import nn

import fusescope


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def capped(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


def started(*arguments, **options):
    """As from a terminal, even if the tests run under nohup."""
    return subprocess.Popen(
        ["fusescope", *arguments], preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL), **options
    )


def chain(length):
    def body(x):
        for _ in range(length):
            x = x.sin()
        return x

    fusescope.record(body, torch.ones(1)).save("chain.fsr")
    return "chain.fsr"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    torch.export.save(torch.export.export(nn.Linear(2, 2), (torch.ones(2),)), folder / "m.pt2")
    torch.save(torch.ones(2), folder / "x.pt")
    run("record", "m.pt2", "--input", "x.pt", "-o", "r.fsr", cwd=folder)
    run("fuse", "r.fsr", "--save-plan", "plan.json", cwd=folder)
    (folder / "s.json").write_text("{}")
    (folder / "link.json").symlink_to("s.json")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "fuse r.fsr --trust --save m.pt2",
        "fuse r.fsr --graph x.pt",
        "fuse r.fsr --plan plan.json --graph ./plan.json",
        "fuse r.fsr --graph new.json --save-plan new.json",
        "export r.fsr --style s.json -o s.json",
        "export r.fsr --style s.json -o link.json",
        "export r.fsr --style s.json -o missing/../s.json",
        "export r.fsr --plan plan.json -o plan.json",
        "record m.pt2 --input input=x.pt:float32 -o x.pt",
    ],
)
def test_no_output_replaces_an_input(project, command):
    def contents():
        return {file.name: file.read_bytes() for file in project.iterdir()}

    before = contents()
    assert "another name" in run(*command.split(), status=2, cwd=project).stderr
    assert contents() == before


def test_no_output_replaces_a_file_that_the_model_imports():
    helper = script("def twice(x):\n    return x * 2", "helper.py")
    script("import helper\nclass Net(nn.Module):\n    def forward(self, x):\n        return helper.twice(x)")
    run("record", "net.py", "--input", "2", "-o", helper, status=2)
    assert "def twice" in helper.read_text()


BUILDER = """
import json, layers
def build(path=""):
    with open("size.json") as file:
        return layers.make(json.load(file)), torch.ones(2)
"""


@pytest.mark.parametrize(
    "command",
    [
        "record net:build -o net.py",
        "record net.py:build -o layers.py",
        "export net.py:build -o size.json",
        "fuse r.fsr --trust --graph size.json --verify",
        "fuse net.py:build --init path=old.pt2 --save old.pt2",
    ],
)
def test_no_output_replaces_a_file_that_builds_the_model(command):
    script("def make(size):\n    return nn.Linear(size, size)", "layers.py")
    script(BUILDER)
    Path("size.json").write_text("2")
    Path("old.pt2").write_text("weights")
    run("record", "net:build", "-o", "r.fsr")
    before = {file: file.read_bytes() for file in Path().glob("*.*")}
    assert "another name" in run(*command.split(), status=2).stderr
    assert {file: file.read_bytes() for file in Path().glob("*.*")} == before


WATCHED = """
import importlib.util, os, sys
spec = importlib.util.find_spec("lazy")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["lazy"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["lazy"])
if not os.fork():
    open("data.json").close()
    os._exit(0)
os.wait()
model = nn.ReLU()
"""


def test_watching_for_reads_follows_a_fork_and_loads_no_lazy_module():
    script("import missing_package", "lazy.py")
    script(WATCHED)
    Path("data.json").write_text("{}")
    run("export", "net.py", "--input", "2", "-o", "graph.json")
    run("export", "net.py", "--input", "2", "-o", "data.json", status=2)
    assert Path("data.json").read_text() == "{}"


def test_a_fused_model_does_not_replace_the_program_that_a_script_loads():
    torch.export.save(torch.export.export(nn.Linear(2, 2), (torch.ones(2),)), "m.pt2")
    before = Path("m.pt2").read_bytes()
    script("def build():\n    return torch.export.load('m.pt2'), torch.ones(2)")
    assert "another name" in run("fuse", "net.py:build", "--save", "m.pt2", status=2).stderr
    assert Path("m.pt2").read_bytes() == before


@pytest.mark.parametrize("option", ["style", "plan"])
def test_an_export_from_python_replaces_neither_its_style_nor_its_plan(project, option):
    file = project / {"style": "s.json", "plan": "plan.json"}[option]
    before = file.read_bytes()
    with pytest.raises(fusescope.Error, match="another name"):
        fusescope.Recording.load(project / "r.fsr").export(file, **{option: file})
    assert file.read_bytes() == before


def test_a_dangling_link_is_followed():
    Path("sub").mkdir()
    Path("sub/out.json").symlink_to("../real.json")
    run("export", "example:qat", "-o", "sub/out.json")
    assert (Path("sub/out.json").is_symlink(), json.loads(Path("real.json").read_text())["format"]) == (True, 1)
    Path("loop.json").symlink_to("loop.json")
    assert "symbolic links" in run("export", "example:qat", "-o", "loop.json", status=1).stderr


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_export_leaves_nothing(sent):
    with started("export", chain(200_000), "-o", "out.json") as process:
        until(lambda: list(Path().glob(".*.part")))
        process.send_signal(sent)
    assert (process.returncode, os.listdir()) == (-sent, ["chain.fsr"])


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGKILL])
def test_a_killed_command_leaves_no_folder_and_no_process(sent):
    script("""
        import os, subprocess, time
        open("starting", "w").write(str(subprocess.Popen(["sleep", "200"]).pid))
        os.rename("starting", "child")
        time.sleep(200)
    """)
    (temporary := Path("tmp").absolute()).mkdir()
    with started("summary", "net.py", env=os.environ | {"TMPDIR": str(temporary)}) as process:
        until(Path("child").exists)
        assert list(temporary.glob("fusescope-*"))
        process.send_signal(sent)
    program = Path(f"/proc/{Path('child').read_text()}/exe")  # A zombie has none.
    until(lambda: not program.exists() and not list(temporary.glob("fusescope-*")))


def test_a_full_temporary_disk_is_named():
    script("def net():\n    return nn.Linear(1024, 1024).eval(), (torch.ones(1, 1024),)")
    said = run("fuse", "net.py", "--save", "f.pt2", status=1, preexec_fn=capped(resource.RLIMIT_FSIZE, 2**20)).stderr
    assert ("TMPDIR" in said, "torch.export" in said) == (True, False)


@pytest.mark.parametrize(("model", "weights"), [("net.py", "w.safetensors"), ("net.pt2", "w.pth"), ("net.pt", "w.pth")])
def test_a_folder_whose_name_is_not_utf_8(model, weights):
    script("def net():\n    return nn.Linear(2, 2).eval(), (torch.ones(2),)", "a/net.py")
    torch.export.save(torch.export.export(layer := nn.Linear(2, 2).eval(), (torch.ones(2),)), "a/net.pt2")
    torch.jit.trace(layer, torch.ones(2)).save("a/net.pt")
    (safetensors.torch.save_file if weights.endswith("safetensors") else torch.save)(layer.state_dict(), f"a/{weights}")
    folder = Path("a").rename(os.fsdecode(b"caf\xe9")).absolute()
    options = {"errors": "replace", "env": os.environ | {"TMPDIR": str(folder)}}
    run("record", folder / model, "--weights", folder / weights, "-o", folder / "net.fsr", **options)
    run("fuse", "net.fsr", "--trust", "--save", "fused.pt2", cwd=folder, **options)
    assert Graph.export(folder / "net.fsr").op_names == ["linear"]
    assert (folder / "fused.pt2").exists()


def test_dot_reads_a_very_long_name():
    name = 'é"\\' * 7000
    recording = fusescope.record(Body(lambda m, x: getattr(m, name)(x), **{name: nn.ReLU()}), torch.ones(1))
    done = subprocess.run(["dot", "-Tjson"], input=recording.to_dot("all"), capture_output=True, text=True, check=True)
    assert max(each.get("tooltip", "").count("é") for each in json.loads(done.stdout)["objects"]) >= 7000


def test_a_pdf_that_is_scaled_down_says_so():
    assert "scaled down" in run("export", chain(1000), "-o", "net.pdf", "--depth", "all", "--no-fold").stderr
    assert run("export", chain(3), "-o", "net.pdf").stderr == ""


def test_a_file_past_the_limit_is_refused_unread():
    os.truncate(chain(1), 2**31 + 1)
    assert "past a limit" in run("summary", "chain.fsr", status=1, preexec_fn=capped(resource.RLIMIT_AS, 2**30)).stderr
    with pytest.raises(fusescope.Error, match="past a limit"):
        fusescope.Recording.load("chain.fsr")


def test_a_recording_that_is_too_large_to_open_is_still_saved():
    done = run("record", chain(1_500_000), "-o", "copy.fsr", status=1, preexec_fn=capped(resource.RLIMIT_DATA, 2**28))
    assert "Memory ran out" in done.stderr
    assert Path("copy.fsr").read_bytes() == Path("chain.fsr").read_bytes()
