"""Every way of naming a model, and every model option."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from support import Body, Graph, run, script
from torch import nn

from fusescope._conventions import usual_dims

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# Puts a number into the recording that tells which weights and inputs the pass had.
TELLTALE = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(2, 1)
            self.drop = nn.Dropout(0.0)
        def forward(self, x, scale=None):
            total = self.drop(self.head(x)).sum() * (1 if scale is None else scale.sum())
            return torch.full([], total.item())
"""
WEIGHTS = {"head.weight": torch.tensor([[2.0, 3.0]]), "head.bias": torch.tensor([5.0])}


def telltale(*options):
    return Graph.export(script(TELLTALE), *options).op("full")["arguments"]["fill_value"]


def test_a_script_may_import_its_neighbours_print_and_parse_its_arguments():
    script("class Block(nn.ReLU): pass", "mes modèles/parts.py")
    source = """
        import argparse
        from parts import Block
        argparse.ArgumentParser().parse_args()
        print("loading")
        class Inner(Block): pass
        class Outer(nn.Sequential):
            def __init__(self):
                super().__init__(Inner())
        if __name__ == "__main__":
            raise SystemExit("the main guard ran")"""
    done = run("fuse", script(source, "mes modèles/réseau 1.py"), "--input", "2", "--json")
    assert done.stdout.startswith("{")
    assert done.stderr == "loading\n"


@pytest.mark.parametrize("source", ["package.models:build", "package/models.py:build"])
def test_a_module_of_a_package_may_use_relative_imports(source):
    script("act = nn.Tanh()", "package/__init__.py")
    script("from . import act\ndef build(): return act, (), {'input': torch.ones(3)}", "package/models.py")
    assert Graph.export(source).op_names == ["tanh"]


@pytest.mark.parametrize(
    ("name", "options", "training"),
    [("Net", [], False), ("Net", ["--train"], True), ("model", [], True), ("model", ["--eval"], False)],
)
def test_a_class_runs_in_eval_mode_and_an_object_as_it_is(name, options, training):
    graph = Graph.export(f"{script(TELLTALE + '    model = Net()')}:{name}", "--input", "1x2", *options)
    assert {layer["training"] for layer in graph.layers} == {training}


def test_the_seed_decides_weights_and_inputs():
    first, again, other = (telltale("--input", "1x2", "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


def prefixed(prefix):
    return {prefix + key: value for key, value in WEIGHTS.items()}


def save_as_if_on_cuda(path):
    torch.serialization.register_package(0, tag := lambda storage: "cuda:0", lambda storage, location: None)
    try:
        torch.save(WEIGHTS, path)
    finally:
        torch.serialization._package_registry[:] = [
            each for each in torch.serialization._package_registry if each[1] is not tag
        ]


@pytest.mark.parametrize(
    "save",
    [
        lambda path: torch.save({"epoch": 3, "model": prefixed("module."), "optimizer": {"lr": torch.ones(1)}}, path),
        lambda path: torch.save({"state_dict": prefixed("net."), "hyper_parameters": argparse.Namespace(lr=1)}, path),
        lambda path: safetensors.torch.save_file(WEIGHTS, path),
        save_as_if_on_cuda,
    ],
)
def test_weights_are_found_however_they_were_saved(save):
    save("weights.bin")
    np.save("x.npy", np.array([[1, 10]], dtype=np.float32))
    assert telltale("--weights", "weights.bin", "--input", "x.npy") == 2 * 1 + 3 * 10 + 5


def test_mismatched_weights_are_listed():
    torch.save({"head.weight": torch.ones(3, 3), "tail.bias": torch.ones(1)}, "weights.pt")
    message = run("fuse", script(TELLTALE), "--weights", "weights.pt", "--input", "1x2", status=1).stderr
    for part in (
        "Missing from the file: head.bias",
        "head.weight is [3, 3] in the file and [1, 2]",
        "model: tail.bias",
    ):
        assert part in message


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_file_may_hold_several_inputs(save):
    torch.save(WEIGHTS, "weights.pt")
    save({"scale": torch.tensor([2.0]), "x": torch.tensor([[1.0, 1.0]])}, "my inputs")
    assert telltale("--weights", "weights.pt", "--input", "my inputs") == (2 + 3 + 5) * 2


def test_torchscript_takes_weights_and_input_files_too():
    torch.jit.trace(nn.Sequential(nn.Linear(2, 1)), torch.ones(1, 2)).save("net.pt")
    torch.save({"0.weight": torch.ones(1, 2), "0.bias": torch.ones(1)}, "weights.pt")
    np.save("x.npy", np.ones((7, 2), dtype=np.float32))
    for inputs, shape in (([], [1, 1]), (["--input", "x.npy"], [7, 1])):
        graph = Graph.export("net.pt", "--weights", "weights.pt", *inputs)
        assert (graph.calls, graph.field(graph.outputs, "shape")) == (["", "0"], [shape])


@pytest.mark.parametrize("source", ["net.py", "net.pt"])
def test_integer_inputs_are_valid_indices(source):
    script("model = nn.Sequential(nn.Embedding(1, 3))")
    torch.jit.script(nn.Sequential(nn.Embedding(1, 3))).save("net.pt")
    graph = Graph.export(source, "--input", "input=(8, 50):long", "--dims", "batch,_")
    assert graph.field(graph.outputs, "shape") == [[8, 50, 3]]
    assert graph.field(graph.inputs, "dims") == [["batch", None]]


def test_a_pickled_module_opens_with_trust():
    torch.save(nn.Sequential(nn.Linear(4, 2)), "net.pth")
    assert Graph.export("net.pth", "--trust", "--input", "1x4", "--python", sys.executable).calls == ["", "0"]


def test_no_fast_path_opens_a_transformer_layer():
    model = script("model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()")
    run("export", model, "--input", "1x3x8", "-o", "fast.svg")
    assert "--no-fast-path opens it" in Path("fast.svg").read_text()
    assert "layer_norm" in Graph.export(model, "--input", "1x3x8", "--no-fast-path").op_names


def test_timm_models_get_their_own_input_size():
    graph = Graph.export("timm:test_vit")
    assert graph.field(graph.inputs + graph.outputs, "shape") == [[1, 3, 160, 160], [1, 1000]]


SMALL = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("config", "inputs"),
    [
        (transformers.ViTConfig(image_size=32, **SMALL), {"pixel_values": [1, 3, 32, 32]}),
        (
            transformers.WhisperConfig(d_model=12, encoder_layers=1, decoder_layers=1, max_source_positions=10),
            {"input_features": [1, 80, 20], "decoder_input_ids": [1, 16]},
        ),
        (
            transformers.CLIPConfig(text_config=SMALL, vision_config=SMALL | {"image_size": 32}),
            {"input_ids": [1, 16], "pixel_values": [1, 3, 32, 32]},
        ),
    ],
    ids=["image", "audio", "text and image"],
)
def test_hugging_face_inputs_are_worked_out(config, inputs):
    config.save_pretrained("model")
    graph = Graph.export("hf:model")
    assert dict(zip(graph.data["input_names"], graph.field(graph.inputs, "shape"), strict=True)) == inputs


def test_pretrained_goes_through_the_librarys_loader():
    model = transformers.BertModel(transformers.BertConfig(vocab_size=50, **SMALL))
    model.config.save_pretrained("model")
    assert "Cannot fetch pretrained" in run("fuse", "hf:model", "--pretrained", status=1).stderr
    model.save_pretrained("model")
    graph = Graph.export("hf:model", "--pretrained", "--input", "2x5", "--input", "attention_mask=2x5")
    assert graph.field(graph.inputs, "dtype") == ["int64", "int64"]
    assert graph.nodes[graph.outputs[0]]["shape"] == [2, 5, 16]


def test_a_70b_llama_is_recorded_on_meta_in_under_2_gb():
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(
        num_hidden_layers=80, vocab_size=128256, architectures=["LlamaForCausalLM"], **sizes
    )
    config.save_pretrained("llama")
    # A small parent, because a child's peak starts at its parent's size.
    measure = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, "fusescope", "record", "hf:llama", "--device", "meta", "-o", "llama.fsr"]
    assert int(subprocess.check_output(command)) < 2_000_000  # Kilobytes.
    graph = Graph.export("llama.fsr")
    assert sum(np.prod(param["shape"]) for param in graph.params if not param["buffer"]) == 70_553_706_496


def test_torchscript_runs_on_meta():
    torch.jit.script(nn.Sequential(nn.Conv2d(3, 8, 3))).save("net.pt")
    graph = Graph.export("net.pt", "--device", "meta", "--input", "2x3x64x64")
    assert {node["device"] for node in graph.nodes if "device" in node} == {"meta"}


def test_the_program_finds_its_helpers_without_the_environment():
    command = [shutil.which("fusescope"), "export", script("model = nn.ReLU()"), "--input", "2", "-o", "net.svg"]
    assert subprocess.run(command, env={}, capture_output=True, check=True).stderr == b""


def test_run_works_from_any_folder_and_keeps_standard_output_clean():
    launcher = Path(__file__).parents[2] / "run"
    assert subprocess.check_output([launcher, "exec", "pwd", "-P"], text=True) == os.getcwd() + "\n"
    assert subprocess.check_output([launcher, "--version"], text=True).startswith("fusescope ")


@pytest.mark.parametrize(
    "arguments",
    [
        ["summary", "--json=true", "--csv=false", "--depth", "0", "--", "-net.fsr"],
        ["--seed=1", "summary", "./-net.fsr", "--depth=0", "--json"],
    ],
)
def test_options_may_be_written_in_any_usual_way(arguments):
    run("record", "-o-net.fsr", "example:resnet")
    assert json.loads(run(*arguments).stdout)["total"]["parameters"] == 11_689_512
    assert "no option --js" in run("summary", "./-net.fsr", "--js", status=2).stderr


class Pair(nn.Module):
    def forward(self, x, y):
        return x.sum() + y.sum()


@pytest.mark.parametrize("source", ["net.py:Net", "net.py:in_order", "net.py:by_name", "net.py:Many", "net.pt"])
def test_an_input_without_a_name_skips_the_place_that_one_named(source):
    script("""
        class Net(nn.Module):
            def forward(self, x, y): return x.sum() + y.sum()
        class Many(nn.Module):
            def forward(self, x, *rest): return x.sum() + rest[0].sum()
        def in_order(): return Net(), (torch.ones(1), torch.ones(1))
        def by_name(): return Net(), (), {"x": torch.ones(1), "y": torch.ones(1)}""")
    torch.jit.script(Pair()).save("net.pt")
    graph = Graph.export(source, "--input", "x=3x3", "--input", "5")
    assert graph.field(graph.inputs, "shape") == [[3, 3], [5]]


@pytest.mark.parametrize(("part", "last"), [("nn.GELU()", "sin"), ("nn.Linear(2, 2)", "linear")])
def test_a_part_beside_a_model_class_is_taken_only_if_it_has_weights_and_with_a_warning(part, last):
    source = f"""
        PART = {part}
        class Net(nn.Module):
            def forward(self, x): return PART(x).sin()"""
    graph = Graph.export(script(source), "--input", "2")
    assert (graph.op_names[-1], "name net.py:Net" in graph.stderr) == (last, last == "linear")


def test_a_checkpoint_of_modules_gives_the_one_with_weights_and_says_so():
    torch.save({"act": nn.ReLU(), "EMA": nn.LayerNorm(2), "model": nn.Linear(2, 2)}, "net.pth")
    graph = Graph.export("net.pth", "--trust", "--input", "2")
    assert graph.op_names == ["linear"]
    assert "several models: EMA, model. This is model." in graph.stderr


def test_paths_start_from_the_users_folder_though_the_script_leaves_it():
    source = script(TELLTALE + "    import os; os.chdir(os.path.dirname(__file__))", "inner/net.py")
    torch.save(WEIGHTS, "weights.pt")
    torch.save({key: -value for key, value in WEIGHTS.items()}, "inner/weights.pt")
    np.save("x.npy", np.ones((1, 2), dtype=np.float32))
    graph = Graph.export(source, "--weights", "weights.pt", "--input", "x.npy")
    assert graph.op("full")["arguments"]["fill_value"] == 2 + 3 + 5


@pytest.mark.parametrize(("architecture", "has_head"), [("LLaMAForCausalLM", True), ("Alpaca", False)])
def test_an_unknown_architecture_keeps_its_head_or_says_that_it_has_none(architecture, has_head):
    transformers.LlamaConfig(vocab_size=50, architectures=[architecture], **SMALL).save_pretrained("model")
    graph = Graph.export("hf:model")
    assert ("lm_head" in graph.calls, "with no head" in graph.stderr) == (has_head, not has_head)


def test_the_older_name_of_a_configurations_dtype_sets_it():
    transformers.LlamaConfig(vocab_size=50, dtype="bfloat16", **SMALL).save_pretrained("model")
    assert {each["dtype"] for each in Graph.export("hf:model", "--init", "torch_dtype=float32").params} == {"float32"}


def test_an_npz_may_give_some_inputs_by_position_and_others_by_name():
    torch.save(WEIGHTS, "weights.pt")
    np.savez("x.npz", np.ones((1, 2), dtype=np.float32), scale=np.full(1, 2, dtype=np.float32))
    assert telltale("--weights", "weights.pt", "--input", "x.npz") == (2 + 3 + 5) * 2


def test_a_video_of_transformers_has_its_frames_before_its_channels():
    model = Body(lambda m, pixel_values_videos: pixel_values_videos)
    dims = usual_dims(model, (), {"pixel_values_videos": torch.ones(2, 4, 3, 8, 8)})
    assert dims == "pixel_values_videos=batch,frames,channels,height,width"


def test_inputs_without_names_replace_examples_that_have_names():
    source = script("""
        class Net(nn.Module):
            def forward(self, x, mask, y): return x.sum() + mask.sum() + y.sum()
        def build(): return Net(), (torch.ones(1),), {"mask": torch.ones(1), "y": torch.ones(1)}""")
    graph = Graph.export(source, "--input", "mask=4", "--input", "2", "--input", "3")
    assert graph.field(graph.inputs, "shape") == [[2], [4], [3]]


def test_a_model_that_loops_over_a_set_of_strings_is_the_same_in_every_worker(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    script("""
    class Net(nn.Module):
        def forward(self, x):
            for name in {"sin", "cos", "tanh", "relu", "neg", "abs", "sigmoid", "erf"}:
                x = getattr(x, name)()
            return x
    """)
    assert "replays bit for bit" in run("fuse", "net.py", "--input=4", "--verify").stdout
