"""With kernels, Inductor compiles the estimates, which are then verified, timed and delivered like any other fusion."""

import json
import os
import pickle

import pytest
import torch
from calls import R, compiled
from cases import gpt
from support import Body, error_of, run, script

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")
NET = """
def build():
    return Net(), (torch.randn(4, 8),)
class Net(nn.Module):
    def forward(self, x):
        y = x.exp()
        return (y.sin() * 2).cumsum(0).flip(0), y
"""


@pytest.fixture(autouse=True)
def every_kernel_is_taken(monkeypatch):
    monkeypatch.setenv("FUSESCOPE_TUNE", "0")


def kernels_run_by(module, *args):
    with torch.profiler.profile() as profile:
        module(*args)
    return sum("CompiledFxGraph" in event.name for event in profile.events())


def small_gpt():
    return gpt.GPT(gpt.Config(block_size=16, vocab_size=32, n_layer=2, n_head=2, n_embd=16)).eval()


def test_no_fusion_of_a_language_model_stays_an_estimate():
    model, ids = small_gpt(), torch.randint(32, (2, 8))
    fused, report = fusescope.fuse(model, ids, kernels=True, time=True)
    chosen = [each for each in report["candidates"] if each["selected"]]
    assert {"add-norm", "rms-norm", "rotary", "swiglu"} <= {
        each["rule"] for each in chosen if each["verified"]["kernel"]
    }
    assert all(each["runnable"] and each["verified"]["passed"] and each["verified"]["speedup"] for each in chosen)
    assert report["plan"]["ops_after"] == report["plan"]["ops_after_runnable"]
    rotary = {each["verified"]["kernel"] for each in chosen if each["rule"] == "rotary"}
    assert len(rotary) == 1
    assert "for(" in report["plan"]["kernels"][rotary.pop()]

    other = torch.randint(32, (2, 8))
    twin = pickle.loads(pickle.dumps(fused))
    for module in (fused, twin, torch.export.export(fused, (ids,)).module()):
        assert error_of(module(other), model(other)) < 1e-5
    # In each block two rotations, a gate and two norms; and the last norm.
    assert kernels_run_by(fused, other) == kernels_run_by(twin, other) == 2 * 5 + 1


def test_a_region_may_have_several_results_and_write_in_place():
    def body(m, x):
        y = x.flip(0).mul_(2).add_(x)
        gate = y.bfloat16().float().exp()
        return gate.sin() * 3, gate.flip(1)

    model, x = Body(body), R(4, 8)
    fused, report = fusescope.fuse(model, x, kernels=True)
    [candidate] = report["candidates"]
    assert (len(candidate["ops"]), kernels_run_by(fused, x)) == (7, 1)
    for given in (R(4, 8), R(8, 4).t()):
        assert error_of(fused(given), model(given)) < 1e-5


@pytest.mark.parametrize("route", ["module", "back end"])
def test_a_kernel_takes_any_size(route):
    model = Body(lambda m, x: ((y := x + x.flip(0)) * (y.pow(2).mean(-1, True) + 0.1).rsqrt()) @ m.w, w=R(64, 3))
    if route == "module":
        fast = fusescope.fuse(model, R(4, 64), dims="batch", dynamic="batch", kernels=True)[0]
    else:
        fast = compiled(model, dynamic=True, options={"kernels": True})
    for batch in (4, 1, 9, 2000, 1500):
        assert error_of(fast(x := R(batch, 64)), model(x)) < 1e-5
    assert kernels_run_by(fast, R(1700, 64)) == 1


def test_a_region_that_draws_stays_an_estimate():
    model = Body(lambda m, x: torch.dropout(x.sin(), 0.5, True).cos())
    with pytest.warns(UserWarning, match="No kernel was made for 1 candidate.*random|draws random"):
        _, report = fusescope.fuse(model, R(4, 8), kernels=True)
    assert [(each["runnable"], each["verified"]) for each in report["candidates"]] == [(False, None)]


def test_a_group_gets_a_kernel_too():
    script(NET)
    ops = json.loads(run("fuse", "net.py:build", "--json").stdout)["candidates"][0]["ops"]
    report = json.loads(run("fuse", "net.py:build", "--json", "--kernels", f"--group={ops[-1]},{ops[-1] + 2}").stdout)
    assert [bool(each["verified"]["kernel"]) for each in report["candidates"]] == [True, True]


def test_without_a_compiler_the_estimate_stays():
    script(NET)
    done = run("fuse", "net.py:build", "--kernels", env=os.environ | {"CXX": "/no/such/compiler"})
    assert "No kernel was made for 1 candidate: there is no C++ compiler at /no/such/compiler." in done.stdout
    assert "estimate only" in done.stdout
    assert "No fusion ran" in done.stdout


def test_a_file_holds_no_kernel_and_says_so():
    script(NET)
    assert "which no file can hold" in run("fuse", "net.py:build", "--kernels", "--save=net.pt2").stdout
    x = R(4, 8)
    torch.testing.assert_close(torch.export.load("net.pt2").module()(x)[1], x.exp())


def test_a_kernel_minds_an_operand_that_is_negated_lazily():
    model, z = Body(lambda m, x: (x * 2 + 1).tanh() * x), torch.randn(256, 256, dtype=torch.complex64)
    fused, _ = fusescope.fuse(model, z.imag, kernels=True)
    assert error_of(fused(z.conj().imag), model(z.conj().imag)) < 1e-5
