"""`--weights` loads what `load_state_dict` would."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support import Graph, run, script

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")

MODELS = """
    class Telling(nn.Sequential):
        def forward(self, x):
            return torch.full([], super().forward(x).sum().item())
    class Scaled(nn.Module):
        scale = 1.0
        def get_extra_state(self): return {"scale": self.scale}
        def set_extra_state(self, state): self.scale = state["scale"]
        def forward(self, x): return x * self.scale
    class Versioned(nn.Linear):
        _version = 2
        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            assert metadata["version"] in (1, 2)
            if metadata["version"] == 1:
                state[prefix + "weight"] = state[prefix + "weight"] * 10
            super()._load_from_state_dict(state, prefix, metadata, *rest)
    class Newer(nn.Linear):
        def _load_from_state_dict(self, state, prefix, *rest):
            state.setdefault(prefix + "bias", torch.ones(2))
            super()._load_from_state_dict(state, prefix, *rest)
    def newer(): return Telling(Newer(2, 2)).eval()
    def plain(): return Telling(nn.Linear(2, 2), nn.LayerNorm(2)).eval()
    def extra(): return Telling(nn.Linear(2, 2), Scaled()).eval()
    def versioned(): return Telling(Versioned(2, 2)).eval()
    def normed(): return Telling(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))).eval()
    def quantized(): return torch.ao.quantization.quantize_dynamic(Telling(nn.Linear(2, 2)).eval())
"""
X = torch.tensor([[1.0, 3.0]])


def built(name):
    torch.manual_seed(1)
    return runpy.run_path(str(script(MODELS)))[name]()


def check(name, state, file="weights.pt"):
    """Returns the command's warnings."""
    (model := built(name)).load_state_dict(state)
    np.save("x.npy", X.numpy())
    graph = Graph.export(f"net.py:{name}", "--weights", file, "--input", "x.npy")
    assert graph.op("full")["arguments"]["fill_value"] == pytest.approx(model(X).item())
    return graph.stderr


def wrapped(state, prefix):
    """As a wrapper's own state dict has it."""
    outer = type(state)((prefix + key, value) for key, value in state.items())
    outer._metadata = {"": {"version": 1}} | {
        (prefix + path).strip("."): each for path, each in state._metadata.items()
    }
    return outer


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("name", ["extra", "versioned", "quantized"])
def test_entries_that_are_no_tensors_and_versions_reach_the_modules(name, prefix):
    model = built(name)
    model[-1].scale = 7.0 if name == "extra" else model[-1].__dict__.get("scale", 1.0)
    state = model.state_dict()
    if name == "versioned":
        state._metadata["0"] = {"version": 1}
    torch.save(wrapped(state, prefix), "weights.pt")
    assert "not used" not in check(name, state)


def test_a_file_without_versions_is_of_the_models_own():
    safetensors.torch.save_file(dict(state := built("versioned").state_dict()), "weights.safetensors")
    check("versioned", state, "weights.safetensors")


def test_names_that_the_model_renames_as_it_loads():
    torch.save(
        state := torch.nn.Sequential(torch.nn.utils.weight_norm(torch.nn.Linear(2, 2))).state_dict(), "weights.pt"
    )
    assert check("normed", state) == ""


def test_a_wrappers_own_weight_does_not_replace_that_of_the_model_inside_it():
    state = built("plain").state_dict()
    torch.save({**wrapped(state, "encoder."), "1.bias": torch.full([2], 7.0)}, "weights.pt")
    assert "Not in the model: 1.bias (outside encoder)" in check("plain", state)


def test_of_equally_good_tables_the_average_comes_last_and_the_choice_is_told():
    state = built("plain").state_dict()
    torch.save({"EMA": {key: value + 1 for key, value in state.items()}, "model": state}, "weights.pt")
    assert "model, EMA in weights.pt fit the model alike. This has model." in check("plain", state)


def test_a_weight_is_missed_though_torch_reports_it_by_another_name():
    script("""
        from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
        def build():
            return nn.Sequential(checkpoint_wrapper(nn.Linear(2, 2, bias=False)), nn.Linear(2, 2, bias=False))""")
    torch.save({"1.weight": torch.ones(2, 2), "spare": torch.ones(1)}, "weights.pt")
    said = run("summary", "net.py", "--input", "2", "--weights", "weights.pt", status=1).stderr
    assert "Missing from the file: 0.weight" in said


def test_a_folders_whole_file_comes_before_a_stale_index():
    Path("folder").mkdir()
    Path("folder/model.safetensors.index.json").write_text('{"weight_map": {"0.weight": "gone.safetensors"}}')
    safetensors.torch.save_file(dict(state := built("plain").state_dict()), "folder/model.safetensors")
    check("plain", state, "folder")


def test_a_weight_that_the_model_fills_in_is_not_missing():
    torch.save(state := {"0.weight": torch.ones(2, 2)}, "weights.pt")
    assert check("newer", state) == ""
