"""Bad input gets its cause, a next step and the right exit status, and nothing is lost."""

import json
import os
import resource
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import Graph, run, script
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def refusal(*arguments, status=1):
    done = run("record", *arguments, "-o", "out.fsr", status=status)
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    message = done.stderr[done.stderr.index("error: ") :]
    assert len(message.splitlines()) >= 2, "a cause and a next step"
    return message


def cut_archive(path):
    torch.jit.script(nn.Linear(4, 4)).save(path)
    path.write_bytes(path.read_bytes()[:-100])


def other_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("readme.txt", "hello")


FILES = {
    "missing": (lambda path: None, "No such file"),
    "folder": (Path.mkdir, "Is a directory"),
    "empty": (Path.touch, "is empty"),
    "cut": (cut_archive, "cut off"),
    "zip": (other_archive, "not one that PyTorch wrote"),
    "lfs": (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "git lfs pull"),
    "onnx": (lambda path: path.write_bytes(b"\x08\x09\x12\x07pytorch\x1a\x042.13:\x00"), "ONNX"),
    "noise": (lambda path: path.write_bytes(bytes(range(256))), "not a model"),
    "state dict": (lambda path: torch.save(nn.Linear(4, 4).state_dict(), path), "--weights"),
    "safetensors": (lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path), "--weights"),
    "pickle": (lambda path: torch.save(nn.Linear(4, 4), path), "--trust"),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_wrong_file_has_its_own_message(kind):
    make, expected = FILES[kind]
    make(Path("model.pt"))
    Path("out.fsr").write_text("earlier")
    message = refusal("model.pt")
    assert expected in message
    assert "model.pt" in message
    assert Path("out.fsr").read_text() == "earlier"


def test_a_pickle_runs_no_code_without_trust():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save(Payload(), "model.pth")
    script("model = nn.ReLU()")
    assert "--trust" in refusal("model.pth")
    assert "--trust" in refusal("net.py", "--weights", "model.pth")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"torch_version": "9.1.0", "schema_version": {"major": 99, "minor": 0}}, "exported by torch 9.1.0"),
        ({"extra": {"target": "torch.ops.mylib.blur.default"}}, "mylib::blur"),
    ],
)
def test_an_exported_program_that_cannot_load_says_why(changes, expected):
    torch.export.save(torch.export.export(nn.ReLU(), (torch.ones(2),)), "good.pt2")
    with zipfile.ZipFile("good.pt2") as good, zipfile.ZipFile("bad.pt2", "w") as bad:
        for name in good.namelist():
            data = good.read(name)
            bad.writestr(name, json.dumps(json.loads(data) | changes) if name.endswith("models/model.json") else data)
    assert expected in refusal("bad.pt2")


@pytest.mark.parametrize(
    ("source", "name", "expected"),
    [
        ("def broken(:", "", "SyntaxError"),
        ("import no_such_package", "", "Install 'no_such_package'"),
        ("model = 1 / 0", "", "net.py:3: model = 1 / 0"),
        ("a, b = nn.ReLU(), nn.Tanh()", "", "It has: a, b"),
        ("model = nn.ReLU()", ":modle", "nothing called 'modle'"),
        ("from torch.nn import Linear", ":Linear", "needs arguments: in_features, out_features"),
        ("def build(): return 3", ":build", "not a model"),
        ("model = nn.Conv2d(1, 8, 3)", "", "--input 1x1x224x224"),
    ],
)
def test_a_script_without_a_usable_model_says_why(source, name, expected):
    assert expected in refusal(f"{script(source)}{name}")


@pytest.mark.parametrize(
    ("source", "expected"),
    [("torchvision:resnet19", "resnet18"), ("example:lenet", "example:resnet"), ("no.such:Net", "no file or Python")],
)
def test_an_unknown_name_suggests_known_ones(source, expected):
    assert expected in refusal(source)


@pytest.mark.parametrize("kind", ["net.py", "net.pt"])
def test_a_wrong_shape_shows_the_op_with_its_shapes_and_line(kind):
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(4, 2)
            def forward(self, x):
                return self.head(x.relu())
        if __name__ == "__main__":
            torch.jit.script(Net()).save("net.pt")"""
    subprocess.run(["python", script(source)], check=True)
    message = refusal(kind, "--input", "3x5")
    for part in ("cannot be multiplied", "input: float32 3×5", "net.py:8: return self.head(x.relu())", "layer head"):
        assert part in message
    graph = Graph.export("out.fsr")
    assert "warning" in graph.stderr
    assert (graph.data["complete"], graph.data["error"]["node"]) == (False, graph.op("linear")["id"])


def test_an_exported_program_refuses_another_shape():
    torch.export.save(torch.export.export(nn.Linear(4, 2), (torch.ones(1, 4),)), "net.pt2")
    assert "shape 1x4, and was given 2x4" in refusal("net.pt2", "--input", "2x4")


def model_that(statement):
    return script(f"""
        import ctypes, os, sys, time
        class Net(nn.Module):
            def forward(self, x):
                x = x.sin().cos()
                {statement}""")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise ValueError('my own words')", "ValueError: my own words"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "memory"),
        ("sys.exit(0)", "exit(0)"),
        ("os._exit(3)", "exit status 3"),
    ],
)
def test_a_model_that_dies_leaves_the_ops_so_far(statement, expected):
    assert expected in refusal(model_that(statement), "--input", "2")
    graph = Graph.export("out.fsr")
    assert graph.op_names == ["sin", "cos"]
    assert expected in graph.data["error"]["message"]


def test_a_model_that_hangs_times_out():
    assert "timed out" in refusal(model_that("time.sleep(600)"), "--input", "2", "--timeout", "1.5")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_app(how, tmp_path):
    model = model_that("print(os.getpid()); time.sleep(600)")
    command = ["fusescope", "record", model, "--input", "2", "-o", "out.fsr"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as app:
        status = Path(f"/proc/{int(app.stderr.readline())}/status")
        app.send_signal(how)
    for _ in range(600):
        if not status.exists() or "zombie" in status.read_text():
            break
        time.sleep(0.05)
    else:
        pytest.fail("the worker is still running")
    assert not Path("out.fsr").exists()
    assert how == signal.SIGKILL or not list(tmp_path.glob("fusescope-*"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["record", "example:qat"],
        ["export", "example:qat", "-o", "out.bmp"],
        ["export", "example:qat", "-o", "out.svg", "--depth", "-1"],
        ["export", "example:qat", "-o", "out.svg", "--layer", "nowhere"],
        ["fuse", "example:qat", "--rules", "conv-bm"],
        ["fuse", "example:qat", "--input", "1xx3"],
        ["fuse", "example:qat", "--dims", "a,b,c,d,e"],
        ["fuse", "example:qat", "--train", "--eval"],
        ["fuse", "example:qat", "--pretrained"],
        ["--no-such-option"],
    ],
)
def test_wrong_usage_has_status_2(arguments):
    done = run(*arguments, status=2)
    assert (done.stdout, list(Path().iterdir())) == ("", [])
    assert done.stderr


def test_an_output_that_cannot_be_written_is_refused_before_the_model_runs():
    model = script("open('ran', 'w')")
    assert "Create the folder" in run("record", model, "-o", "no/such/out.fsr", status=1).stderr
    assert "overwrite" in run("record", model, "-o", model, status=2).stderr
    assert not Path("ran").exists()


def test_the_window_says_when_there_is_no_display():
    assert "fusescope export example:qat" in run("example:qat", status=1).stderr


def test_a_wrong_interpreter_is_named():
    assert "/no/python" in refusal(script("model = nn.ReLU()"), "--python", "/no/python")


@pytest.mark.parametrize("source", ["example:resnet", "net.py"])
def test_an_input_larger_than_memory_is_refused_before_it_is_made(source):
    script("model = nn.ReLU()")
    assert "this machine has" in refusal(source, "--input=100000x3x10000x10000")


def test_a_full_disk_leaves_the_old_file():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    Path("net.svg").write_text("old")
    recording = Path(__file__).parents[1] / "fixtures/format-1.fsr"
    assert "Free some space" in run("export", recording, "-o", "net.svg", status=1, preexec_fn=limit_files).stderr
    assert "File too large" in run("record", "example:resnet", "-o", "net.svg", status=1, preexec_fn=limit_files).stderr
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("net.svg", "old")]
