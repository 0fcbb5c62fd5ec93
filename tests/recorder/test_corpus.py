"""Real architectures, each checked against what PyTorch itself says that it ran."""

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

import corpus
import fusescope
from support import Graph, hooked_calls

BOOKKEEPING = {"aten::resolve_conj", "aten::result_type", "aten::_has_compatible_shallow_copy_type"}


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", corpus.names(metafunc.config.getoption("--whole-corpus")))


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
            if names[-1:] == ["aten::to"] and (kept := [name for name in names[:-1] if name != "aten::item"]):
                if kept[-1] == "aten::empty":
                    names.pop()
                    del names[len(names) - 1 - names[::-1].index("aten::empty")]
        elif event.name != "aten::detach_":
            names.append(event.name)
    return names


@pytest.mark.filterwarnings("ignore")
def test_the_recording_is_what_pytorch_ran(name):
    model, args, kwargs = corpus.build(name)
    with torch.no_grad():
        model(*args, **kwargs)  # Some models fill caches on their first pass.
        with hooked_calls(model) as calls, profile(activities=[ProfilerActivity.CPU]) as profiled:
            model(*args, **kwargs)
        graph = Graph.of(fusescope.record(model, args, kwargs))

    assert graph.data["complete"]
    assert [None if "<" in call else call for call in graph.calls] == calls
    assert [op["name"] for op in graph.ops] == outermost_ops(profiled.events())
    assert {position for reaching in graph.dependences() for position in reaching} == set(range(len(graph.inputs)))
    assert graph.inputs
    registered = dict(model.named_parameters()) | dict(model.named_buffers())
    assert all(param["shape"] == list(registered[param["name"]].shape) for param in graph.params)


def test_the_corpus_is_wide():
    assert len(corpus.names(whole=True)) >= 60
