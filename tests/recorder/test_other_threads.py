"""A recording starts and ends safely, whatever the process's other threads are doing just then."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import Body, Graph
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import fusescope
from fusescope._capture import watch


@pytest.mark.filterwarnings("ignore:The pass")
@pytest.mark.parametrize("callback", ["is_internal", "contents_of"])
def test_a_recording_may_end_while_another_thread_is_inside_the_recorder(callback, monkeypatch):
    inside, ended, usual = threading.Event(), threading.Event(), getattr(watch, callback)

    def slow(argument):
        if threading.current_thread() is not threading.main_thread():
            inside.set()
            assert ended.wait(60)
        return usual(argument)

    monkeypatch.setattr(watch, callback, slow)
    model = Body(lambda m, x, y: m.act(x) + y, act=nn.ReLU())
    inputs = [TwoTensor(torch.ones(2), torch.ones(2)) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        with fusescope.Recorder(model) as recorder:
            result = pool.submit(model, *inputs)
            assert inside.wait(60)
        ended.set()
    assert result.result().a.tolist() == [2, 2]
    assert Graph.of(recorder.recording).op_names == []


@pytest.mark.parametrize("call", [fusescope.record, fusescope.fuse])
def test_a_call_that_is_refused_has_switched_nothing(call, monkeypatch):
    switched = []
    with fusescope.Recorder(nn.ReLU()), ThreadPoolExecutor() as pool:
        monkeypatch.setattr(torch, "set_float32_matmul_precision", switched.append)
        monkeypatch.setattr(torch, "set_rng_state", switched.append)
        monkeypatch.setattr(torch.backends.mha, "set_fastpath_enabled", switched.append)
        with pytest.raises(fusescope.Error, match="Another recording"):
            pool.submit(call, nn.ReLU(), torch.ones(2), fast_path=False).result()
    assert switched == []


def test_a_recorder_may_be_ended_by_another_thread():
    model, opened = nn.ReLU(), contextlib.ExitStack()
    recorder = opened.enter_context(fusescope.Recorder(model))
    model(torch.ones(2))
    with ThreadPoolExecutor() as pool:
        pool.submit(opened.close).result()
        assert pool.submit(fusescope.record, model, torch.ones(2)).result().error is None
    assert Graph.of(recorder.recording).op_names == ["ones", "relu"]


def test_a_recorder_that_is_refused_keeps_its_last_recording():
    with fusescope.Recorder(model := nn.ReLU()) as recorder:
        model(torch.ones(2))
    with fusescope.Recorder(model), pytest.raises(fusescope.Error, match="Another recording"), recorder:
        pass
    assert Graph.of(recorder.recording).op_names == ["ones", "relu"]


def test_an_interrupt_as_a_recording_starts_leaves_none_running(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(torch.Tensor, "resolve_neg", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fusescope.record(torch.from_numpy, np.ones(2))
    monkeypatch.undo()
    assert Graph.record(nn.ReLU(), torch.ones(2)).op_names == ["relu"]
