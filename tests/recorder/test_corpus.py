"""Real architectures, each checked against what PyTorch itself says that it ran."""

import os
import subprocess

import corpus
import pytest
import torch
from support import Graph, hooked_calls
from torch.profiler import ProfilerActivity, profile

import fusescope

BOOKKEEPING = {"aten::resolve_conj", "aten::result_type", "aten::_has_compatible_shallow_copy_type"}


def outermost_ops(events):
    """The profiler's outermost operators, less what docs/recording.md says is left out."""

    def is_op(event):
        return "::" in event.name

    def is_outermost(event):
        return (parent := event.cpu_parent) is None or (not is_op(parent) and is_outermost(parent))

    names = []
    for event in sorted(events, key=lambda event: event.id):
        if not is_op(event) or not is_outermost(event) or event.name in BOOKKEEPING:
            continue
        if event.name == "aten::lift_fresh":  # A literal: empty, perhaps items, to, lift_fresh, detach_.
            if [name for name in names if name != "aten::item"][-2:] == ["aten::empty", "aten::to"]:
                names.pop()
                del names[len(names) - 1 - names[::-1].index("aten::empty")]
        elif event.name != "aten::detach_":
            names.append(event.name)
    return names


@pytest.mark.filterwarnings("ignore")
@pytest.mark.corpus
def test_the_recording_is_what_pytorch_ran(name):
    model, args, kwargs = corpus.build(name)
    with torch.no_grad():
        model(*args, **kwargs)  # Some models fill caches on their first pass.
        with hooked_calls(model) as calls, profile(activities=[ProfilerActivity.CPU]) as profiled:
            model(*args, **kwargs)
        fusescope.record(model, args, kwargs).save("net.fsr")
    graph = Graph.export("net.fsr")

    assert graph.data["complete"]
    assert [None if "<" in call else call for call in graph.calls] == calls
    assert [op["name"] for op in graph.ops] == outermost_ops(profiled.events())
    assert {position for reaching in graph.dependences() for position in reaching} == set(range(len(graph.inputs)))
    assert graph.inputs
    registered = dict(model.named_parameters()) | dict(model.named_buffers())
    assert all(param["shape"] == list(registered[param["name"]].shape) for param in graph.params)
    assert graph.data["notes"] == []
    subprocess.run(["ui-tests", "[given]"], env=os.environ | {"FUSESCOPE_RECORDING": "net.fsr"}, check=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert", [lambda model, _: torch.jit.script(model), torch.jit.trace], ids=["script", "trace"]
)
@pytest.mark.parametrize("model_name", ["torchvision:shufflenet_v2_x0_5", "timm:deit_tiny_distilled_patch16_224"])
def test_torchscript_is_what_its_interpreter_ran(model_name, convert):
    model, args, _ = corpus.build(model_name)
    with torch.no_grad(), torch.jit.optimized_execution(False):
        converted = convert(model, args)
        with profile(activities=[ProfilerActivity.CPU]) as profiled:
            converted(*args)
        graph = Graph.record(converted, *args)
    assert [op["name"] for op in graph.ops] == outermost_ops(profiled.events())
    assert graph.dependences() == [[0]]
    made_of_the_input = [node for node in graph.nodes if node["kind"] == "tensor" and len(node["shape"]) == 4]
    assert {node["id"] for node in made_of_the_input} <= graph.reached_from(graph.inputs[0], ["data"])


def test_every_name_in_the_manifest_is_a_model_of_its_library():
    import timm
    import torchvision
    import transformers

    known = {
        "torchvision": torchvision.models.list_models(),
        "timm": timm.list_models(),
        "transformers": dir(transformers),
    }
    names = [name.split(":") for name in corpus.names(whole=True)]
    assert [name for library, name in names if name not in known[library]] == []
    assert {name.split(":")[0] for name in corpus.names(whole=False)} == set(known)
