"""Files as libraries write them, and as people keep them."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
import transformers
from support import Graph, run, script
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
LINEAR = "model = nn.Linear(4, 2)"
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}


def mean_of_output(*arguments):
    graph = Graph.export(*arguments, "--stats")
    assert graph.stderr == ""
    return graph.nodes[graph.outputs[0]]["stats"]["mean"]


@pytest.mark.parametrize("kind", ["vit", "mixtral"])
def test_a_hugging_face_checkpoint_loads_by_its_folder_or_index(kind):
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **SIZES))
        given = torch.randn(1, 3, 32, 32)
    else:
        config = transformers.MixtralConfig(vocab_size=50, num_key_value_heads=2, num_local_experts=3, **SIZES)
        model, given = transformers.MixtralForCausalLM(config), torch.randint(50, (1, 8))
    model.eval().save_pretrained("saved", max_shard_size="8KB")
    torch.save(given, "input.pt")
    for weights in ("saved", "saved/model.safetensors.index.json"):
        found = mean_of_output("hf:saved", "--weights", weights, "--input=input.pt")
        assert found == pytest.approx(model(given).logits.mean().item(), rel=1e-4)
    said = run("summary", "hf:saved", "--weights=saved", "--init=intermediate_size=8", status=1).stderr
    assert "Wrong shape" in said
    said = run("summary", "hf:saved", "--weights=saved", "--init=num_hidden_layers=3", status=1).stderr
    assert "Missing from the file" in said


def test_shards_of_any_model_load_and_one_that_is_not_there_is_named():
    torch.save({"weight": torch.ones(2, 4)}, "a.bin")
    torch.save({"bias": torch.full((2,), 3.0)}, "b.bin")
    Path("w.index.json").write_text(json.dumps({"weight_map": {"weight": "a.bin", "bias": "b.bin"}}), "utf-8-sig")
    np.save("x.npy", np.ones((1, 4), ">f4"))
    command = (script(LINEAR), "--input=x.npy", "--weights=w.index.json")
    assert mean_of_output(*command) == 7
    Path("b.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    assert "b.bin is a Git LFS pointer" in run("summary", *command, status=1).stderr
    Path("b.bin").unlink()
    assert "not beside it: b.bin" in run("summary", *command, status=1).stderr
    Path("w.index.json").write_text('{"weight_map": {"weight": "a.bin",}}')
    assert "line 1 column" in run("summary", *command, status=1).stderr
    Path("w.index.json").write_text("Not Found")
    assert "--trust" not in run("summary", *command, status=1).stderr


def test_a_models_own_code_runs_only_with_trust():
    own = """
    from transformers import PretrainedConfig, PreTrainedModel
    class OwnConfig(PretrainedConfig):
        model_type = "own"
    class OwnForCausalLM(PreTrainedModel):
        config_class = OwnConfig
        def __init__(self, config):
            super().__init__(config)
            self.table = nn.Embedding(config.vocab_size, 4)
            self.post_init()
        def forward(self, input_ids):
            return self.table(input_ids).sin()
    """
    script(own, "m/own.py")
    routes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnForCausalLM"}
    config = {"model_type": "own", "vocab_size": 9, "architectures": ["OwnForCausalLM"], "auto_map": routes}
    Path("m/config.json").write_text(json.dumps(config))
    assert "add --trust" in run("summary", "hf:m", status=1).stderr
    assert Graph.export("hf:m", "--trust").op_names == ["embedding", "sin"]


def test_torchscript_with_torchvisions_ops_opens():
    class Net(nn.Module):
        def forward(self, boxes, scores):
            return boxes[torch.ops.torchvision.nms(boxes, scores, 0.5)]

    assert torchvision.ops.nms
    torch.jit.script(Net()).save("net.pt")
    torch.save((torch.rand(5, 4), torch.rand(5)), "inputs.pt")
    for inputs in (["--input=5x4", "--input=5"], ["--input=inputs.pt"]):
        assert Graph.export("net.pt", *inputs).op_names[0] == "torchvision::nms"


def test_npz_gives_inputs_by_name_or_in_order_and_float64_gets_its_hint():
    net = script("""
    class Net(nn.Linear):
        def __init__(self):
            super().__init__(4, 2)
        def forward(self, x, rows):
            return super().forward(x)[rows]
    """)
    np.savez("named.npz", rows=np.arange(3), x=np.ones((5, 4), "float32"))
    np.savez_compressed("ordered.npz", np.ones((5, 4)), np.arange(3))
    assert "--input ordered.npz:float32" in run("summary", net, "--input=ordered.npz", status=1).stderr
    for given in ("named.npz", "ordered.npz:float32"):
        graph = Graph.export(net, "--input", given)
        assert graph.field(graph.outputs, "shape") == [[3, 2]]


def test_a_package_is_named_as_one():
    with torch.package.PackageExporter("net.pt") as package:
        package.extern("**")
        package.save_pickle("model", "model.pkl", nn.ReLU())
    assert "is a torch.package archive" in run("summary", "net.pt", status=1).stderr


class Refuses(nn.Module):
    def forward(self, x):
        if x.dim() > 0:
            raise ValueError("The cause is here.\nAnd a detail is here.")
        return x


@pytest.mark.parametrize("given", ["2", "x.pt"])
def test_an_error_of_several_lines_keeps_them_all(given):
    torch.jit.script(Refuses()).save("net.pt")
    torch.save(torch.ones(2), "x.pt")
    said = run("summary", "net.pt", "--input", given, status=1).stderr
    assert "ValueError: The cause is here.\nAnd a detail is here." in said
    assert "<--- HERE" not in said


def test_a_model_that_moved_with_its_recording_is_found():
    script(LINEAR, "old/code/net.py")
    Path("old/runs").mkdir()
    torch.save(nn.Linear(4, 2).state_dict(), "old/w.pth")
    run("record", "code/net.py:model", "--weights=w.pth", "--input=1x4", "-o", "runs/net.fsr", cwd="old")
    shutil.move("old", "new")
    assert f"{Path.cwd()}/new/code/net.py:model" in run("fuse", "new/runs/net.fsr", "--verify", status=1).stderr
    said = run("fuse", "new/runs/net.fsr", "--verify", "--trust").stderr
    assert f"{Path.cwd()}/old/w.pth is gone, so {Path.cwd()}/new/w.pth is used" in said
    shutil.rmtree("new/code")
    assert (
        "Put the model beside the recording" in run("fuse", "new/runs/net.fsr", "--verify", "--trust", status=1).stderr
    )


def as_if_from_cuda(data):
    """Renames the device wherever an archive holds it: in JSON, in TorchScript's code and in pickles."""
    if not data.startswith(b"PK"):
        data = data.replace(b'"cpu", "index": null', b'"cuda", "index": 0').replace(b'("cpu")', b'("cuda:0")')
        return data.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0")
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as changed:
        for name in archive.namelist():
            changed.writestr(name, as_if_from_cuda(archive.read(name)))
    return copy.getvalue()


@pytest.mark.skipif(torch.cuda.is_available(), reason="test_accelerator.py makes such files on the GPU itself")
@pytest.mark.parametrize("file", ["net.pt2", "net.pt"])
def test_a_file_that_names_a_gpu_opens_without_one(file):
    class Positions(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.scale + torch.arange(4, device=x.device)

    model, x = Positions(4, 4), torch.ones(2, 4)
    model.scale = torch.rand(4)
    torch.export.save(torch.export.export(model, (x,)), "net.pt2")
    torch.jit.trace(model, x).save("net.pt")
    Path(file).write_bytes(as_if_from_cuda(Path(file).read_bytes()))
    with pytest.raises((AssertionError, RuntimeError, KeyError)):
        torch.export.load(file) if file == "net.pt2" else torch.jit.load(file)
    np.save("x.npy", x.numpy())
    assert mean_of_output(file, "--input=x.npy") == pytest.approx(model(x).mean().item(), rel=1e-5)
    assert {node["device"] for node in Graph.export(file, "--device=meta").nodes if node.get("shape")} == {"meta"}


def test_tied_weights_stay_one_on_meta_and_part_if_the_file_has_two():
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50, **SIZES)).eval()
    model.save_pretrained("saved")
    torch.save(given := torch.randint(50, (1, 8)), "input.pt")
    graph = Graph.export(
        "hf:saved", "--init=tie_word_embeddings=True", "--weights=saved", "--input=input.pt", "--stats"
    )
    assert "no longer tied" in graph.stderr
    assert graph.nodes[graph.outputs[0]]["stats"]["max"] == pytest.approx(model(given).logits.max().item(), rel=1e-4)
    net = script(
        "model = nn.Sequential(nn.Linear(4, 4, False), nn.Linear(4, 4, False))\nmodel[1].weight = model[0].weight"
    )
    assert len(Graph.export(net, "--input=4", "--device=meta").params) == 1
