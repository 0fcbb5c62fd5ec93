"""--init and --kwarg."""

import json
from pathlib import Path

import pytest
import timm
import torchvision
import transformers
from support import Graph, run, script

CONFIGURED = """
from dataclasses import dataclass, field

@dataclass(frozen=True)
class Head:
    classes: int = 5

@dataclass
class Config:
    width: int = 4
    depth: int = 3
    head: Head = field(default_factory=Head)

class Net(nn.Module):
    def __init__(self, config: "Config", act="relu", *, bias=True):
        super().__init__()
        self.act = getattr(torch, act)
        self.layers = nn.Sequential(*(nn.Linear(config.width, config.width, bias) for _ in range(config.depth)))
        self.head = nn.Linear(config.width, config.head.classes, bias)

    def forward(self, x, twice=False):
        y = self.act(self.head(self.layers(x)))
        return y + y if twice else y

def sized(width):
    return Net(Config(width))

built = Net(Config())
"""


def parameters(*arguments):
    return json.loads(run("summary", *arguments, "--json", "--device=meta").stdout)["total"]["parameters"]


def count(model):
    return sum(each.numel() for each in model.parameters())


def test_a_dataclass_is_built_from_its_defaults_and_its_fields_can_be_set():
    net = f"{script(CONFIGURED)}:Net"
    assert Graph.export(net, "--input=1x4").op_names == ["linear"] * 4 + ["relu"]
    settings = ["config.depth=1", "config.head.classes=7", "act=tanh", "bias=False"]
    graph = Graph.export(net, "--input=1x4", "--kwarg", "twice=True", *(f"--init={each}" for each in settings))
    assert graph.op_names == ["linear", "linear", "tanh", "add"]
    assert graph.field([each["id"] for each in graph.params], "shape") == [[4, 4], [7, 4]]


def test_a_recording_keeps_its_settings_for_verifying():
    run("record", f"{script(CONFIGURED)}:sized", "--init=width=6", "--kwarg=twice=True", "--input=2x6", "-o", "net.fsr")
    assert json.loads(run("fuse", "net.fsr", "--verify", "--trust", "--json").stdout)["plan"]["verified"]["passed"]


@pytest.mark.parametrize(
    ("name", "option", "status", "said"),
    [
        ("sized", "--seed=0", 1, "--init width=VALUE"),
        ("Net", "--init=config.dept=1", 1, "It takes: config.width, config.depth, config.head.classes."),
        ("Net", "--init=depth=1", 1, "config.depth"),
        ("Net", "--init=act.name=1", 1, "not annotated with a dataclass"),
        ("built", "--init=act=tanh", 1, "already built"),
        ("Net", "--kwarg=thrice=True", 1, "forward() takes: x, twice"),
        ("Net", "--init=depth", 2, "NAME=VALUE"),
        ("Net", "--device=gpu", 2, "cuda"),
    ],
)
def test_a_setting_that_does_not_fit_says_what_would(name, option, status, said):
    assert said in run("summary", f"{script(CONFIGURED)}:{name}", "--input=1x4", option, status=status).stderr


def test_builders_take_settings_and_regnet_opens_on_meta():
    wanted = count(torchvision.models.regnet_y_400mf(num_classes=3))
    assert parameters("torchvision:regnet_y_400mf", "--init=num_classes=3") == wanted
    wanted = count(timm.create_model("vit_tiny_patch16_224", depth=1, img_size=32, in_chans=1))
    assert (
        parameters("timm:vit_tiny_patch16_224", "--init=depth=1", "--init=img_size=32", "--init=in_chans=1") == wanted
    )


def test_settings_change_a_hugging_face_configuration():
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    transformers.Qwen2Config(num_hidden_layers=4, vocab_size=50, architectures=["Qwen2Model"], **sizes).save_pretrained(
        "m"
    )
    usual = Graph.export("hf:m")
    assert (usual.op_names.count("scaled_dot_product_attention"), len(usual.outputs)) == (4, 9)
    graph = Graph.export(
        "hf:m", "--init=num_hidden_layers=2", "--init=attn_implementation=eager", "--kwarg=use_cache=False"
    )
    assert (graph.op_names.count("softmax"), len(graph.outputs)) == (2, 1)
    assert "num_hidden_layers" in run("summary", "hf:m", "--init=num_layers=2", status=1).stderr


def test_what_follows_from_a_setting_is_worked_out_again():
    Path("m").mkdir()
    sizes = {"vocab_size": 50, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    Path("m/config.json").write_text(json.dumps({"model_type": "llama", "hidden_size": 16, **sizes}))
    wanted = count(transformers.LlamaModel(transformers.LlamaConfig(hidden_size=64, **sizes)))
    assert parameters("hf:m", "--init=hidden_size=64") == wanted
    sizes = {"vocab_size": 50, "d_model": 8, "d_ff": 16, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    transformers.T5Config(**sizes).save_pretrained("t5")
    wanted = count(transformers.T5Model(transformers.T5Config(feed_forward_proj="gated-gelu", **sizes)))
    assert parameters("hf:t5", "--init=feed_forward_proj=gated-gelu") == wanted
    net = script("""
    from dataclasses import dataclass, field
    @dataclass
    class Mlp:
        width: int = 1
        layers: int = 1
    @dataclass
    class Config:
        size: int = 4
        hidden: int = 0
        mlp: Mlp = field(default_factory=lambda: Mlp(layers=3))
        def __post_init__(self):
            self.hidden = self.hidden or 4 * self.size
    def build(config=Config()):
        return nn.Linear(config.hidden, config.mlp.width * config.mlp.layers, bias=False)
    """)
    assert parameters(net, "--init=config.size=2", "--init=config.mlp.width=5", "--input=1x8") == (4 * 2) * (5 * 3)


def test_a_setting_keeps_the_class_of_a_default_configuration():
    source = script("""
        from dataclasses import dataclass
        @dataclass(frozen=True)
        class Config: width: int = 4
        @dataclass(frozen=True)
        class Wide(Config): factor: int = 3
        def build(config: Config = Wide()): return nn.Linear(2, config.width * config.factor)""")
    graph = Graph.export(source, "--init", "config.width=5", "--input", "2")
    assert graph.field(graph.outputs, "shape") == [[15]]
