"""Finding what torch.compile does changes nothing, and tells of what it could not do."""

import numpy as np
import pytest
import torch
from support import Body, run, script
from torch import nn
from torch.nn import functional

import fusescope


def halve_through_data(m, x):
    m.weight.data.mul_(0.5)
    return x @ m.weight


def keep_statistics_in_parameters(m, x):
    return functional.batch_norm(x, m.mean, m.variance, training=True)


@pytest.mark.parametrize("body", [halve_through_data, keep_statistics_in_parameters])
def test_parameters_whose_version_hides_a_write_are_put_back(body):
    held = {"weight": torch.ones(4, 4), "mean": torch.ones(4), "variance": torch.ones(4)}
    model = Body(
        body, **{name: nn.Parameter(each.clone(), requires_grad=name == "weight") for name, each in held.items()}
    )
    with torch.no_grad():
        found = fusescope.record(model, torch.randn(3, 4), compile=True).to_dict()["compile"]
    assert found["kernels"]
    torch.testing.assert_close(dict(model.state_dict()), held)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_a_read_only_input_is_not_written_to():
    np.save("x.npy", np.ones(4, dtype=np.float32))
    x = torch.from_numpy(np.load("x.npy", mmap_mode="r"))
    assert len(fusescope.record(Body(lambda m, x: x.sin().cos()), x, compile=True).to_dict()["compile"]["kernels"]) == 1


def test_options_replace_those_of_a_model_that_was_compiled_in_place():
    model = Body(lambda m, x: x.sin().cos())
    model.compile()
    found = fusescope.record(model, torch.ones(4), compile={"backend": "eager"}).to_dict()["compile"]
    assert [graph["backend"] for graph in found["graphs"]] == ["eager"]
    assert model._compiled_call_impl is not None


def test_the_recompile_limit_is_told_of_and_is_no_recompile():
    def step(x, name):
        return x.sin() * len(name)

    compiled = torch.compile(step, backend="eager")
    model = Body(lambda m, x: [compiled(x, name) for name in "abcde"], inner=torch.compile(nn.ReLU(), backend="eager"))
    with torch._dynamo.config.patch(recompile_limit=3):
        found = fusescope.record(model, torch.ones(4), compile=True).to_dict()["compile"]
    assert (len(found["graphs"]), len(found["recompiles"])) == (3, 2)
    assert ["recompile limit for step" in each["message"] for each in found["errors"]] == [True]


@pytest.mark.parametrize("option", [["--compile"], ["--repeat", "2"]])
def test_a_crash_after_the_first_pass_is_an_error(option):
    script("""
        import os
        calls = []
        def count():
            calls.append(1)
            if len(calls) > 1: os.abort()
        class Net(nn.Module):
            def forward(self, x):
                count()
                return x.sin()""")
    said = run("summary", "net.py", "--input", "2", *option, status=1).stderr
    assert f"The first pass ended, but {option[0]} did not. The model crashed" in said
