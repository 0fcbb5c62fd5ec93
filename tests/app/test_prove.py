"""fuse --verify, --time and --save."""

import json
import subprocess
import sys
from pathlib import Path

import corpus
import pytest
import torch
from support import error_of, run, script

import fusescope

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        nn.init.normal_(self.bn.running_mean)

    def forward(self, x, *, gain):
        y = (self.bn(self.conv(x)) + x).relu()
        return {"y": self.conv(y).relu(), "more": [x * x.sigmoid() * gain]}

def build():
    torch.manual_seed(0)
    return Net().eval(), (torch.randn(2, 4, 8, 8),), {"gain": torch.tensor(2.0)}
"""

WITHOUT_FUSESCOPE = """
import sys, torch, net
sys.modules["fusescope"] = None
model, x, gain = net.build()[0], torch.randn(2, 4, 8, 8), torch.tensor(3.0)
program = torch.export.load("fused.pt2")
assert "batch_norm" not in str(program.graph) and "silu" in str(program.graph)
torch.testing.assert_close(program.module()(x, gain=gain), model(x, gain=gain))
"""


def test_a_saved_model_runs_without_fusescope_on_new_inputs():
    script(NET)
    report = json.loads(run("fuse", "net.py:build", "--time", "--json", "--save=fused.pt2").stdout)
    subprocess.run([sys.executable, "-c", WITHOUT_FUSESCOPE], check=True)

    timings = {each["rule"]: each["verified"] for each in report["candidates"] if each["runnable"]}
    assert all(each["timing"]["helps"] == (each["timing"]["low"] > 1.01) for each in timings.values())
    assert {rule for rule, each in timings.items() if each["timing"]["control"]} == {"conv-act", "conv-add-act"}
    assert report["plan"]["verified"]["speedup"] > 0


def test_only_what_helps_is_kept_with_what_it_needs():
    report = json.loads(run("fuse", "example:transformer", "--only-faster", "--json").stdout)
    candidates = report["candidates"]
    by_default = json.loads(run("fuse", "example:transformer", "--json").stdout)["candidates"]
    runnable = [each for each in candidates if each["runnable"]]
    assert len(runnable) >= 6
    assert all(each["verified"]["timing"] for each in runnable)
    wanted = [
        each["id"] for each in runnable if by_default[each["id"]]["selected"] and each["verified"]["timing"]["helps"]
    ]
    for each in wanted:  # It grows as it is read.
        wanted += candidates[each]["needs"]
    assert {each["id"] for each in candidates if each["selected"]} == set(wanted)


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_file_is_saved_fused():
    model, (x,), _ = corpus.build("torchvision:squeezenet1_1")
    torch.jit.trace(model, x).save("net.pt")
    assert "The plan is verified" in run("fuse", "net.pt", "--input=1x3x32x32", "--save=fused.pt2").stdout
    assert error_of(torch.export.load("fused.pt2").module()(-x), model(-x)) < 1e-5


def test_a_transformer_comes_back_as_plain_dicts_without_its_cache():
    model, _, inputs = corpus.build("transformers:GPT2LMHeadModel", attn_implementation="eager")
    fused, _ = fusescope.fuse(model, (), inputs)
    other = inputs | {"input_ids": inputs["input_ids"].flip(-1)}
    result = fused(**other)
    assert (type(result), list(result)) == (dict, ["logits"])
    assert error_of(result["logits"], model(**other).logits) < 1e-4


def test_a_recording_runs_its_model_only_on_trust_and_only_if_it_still_matches():
    path = script("print('ran')\n" + NET)
    run("record", "net.py:build", "-o", "net.fsr")
    refused = run("fuse", "net.fsr", "--verify", status=1)
    assert "--trust" in refused.stderr
    assert "ran" not in refused.stderr.split()
    Path("elsewhere").mkdir()
    assert "bit for bit" in run("fuse", "../net.fsr", "--verify", "--trust", cwd="elsewhere").stdout
    path.write_text(path.read_text().replace("sigmoid", "tanh"))
    assert "no longer matches" in run("fuse", "net.fsr", "--verify", "--trust", status=1).stderr


def test_a_failure_is_shown_and_sets_the_status():
    script("""
    class Net(nn.Module):
        def forward(self, x):
            return (x @ x).masked_fill(torch.ones(4, 4, dtype=torch.bool), -torch.inf).softmax(-1) @ x
    """)
    done = run("fuse", "net.py", "--input=1x4x4", "--verify", status=1)
    assert "Failed, and left out of the plan\n  attention: one side has a NaN" in done.stdout


def test_a_refused_save_leaves_the_old_file():
    script(
        "class Net(nn.Module):\n    def forward(self, x):\n"
        "        return x * x.sum().item() if x.sum().item() > 0 else -x\n"
    )
    Path("fused.pt2").write_text("old")
    assert "at net.py:5" in run("fuse", "net.py", "--input=4", "--save=fused.pt2", status=1).stderr
    assert Path("fused.pt2").read_text() == "old"


def test_a_model_that_fails_only_when_it_is_verified_is_not_said_to_fail_to_load():
    script("""
        import pathlib

        class Net(nn.Module):
            def forward(self, x):
                pathlib.Path("ran").touch(exist_ok=False)
                return x * x.sigmoid()
    """)
    said = run("fuse", "net.py", "--input", "2x8", "--verify", status=1).stderr
    assert "Verifying failed. FileExistsError" in said
    assert "net.py:7: pathlib" in said
