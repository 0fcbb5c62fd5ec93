"""`record` leaves everything as it was, and `Recorder` only watches."""

import concurrent.futures
import copy
import gc
import random
import time
import weakref

import numpy as np
import pytest
import torch
import transformers
from support import Body, Graph
from torch import Tensor, nn
from torch.testing._internal.two_tensor import TwoTensor

import fusescope
from fusescope._capture.watch import Watch


def messy(m, x, history, fail):
    x.mul_(2)
    history.append(x)
    m.steps += 1
    m.seen.append(random.random() + np.random.rand())
    m.cached = m.drop(m.norm(x))
    m.norm.weight.data.clamp_(max=0.5)
    m.norm.bias.data = torch.ones(4)
    m.norm.running_mean = m.norm.running_mean + 1
    m.observer(x)
    m.drop.eval()
    m.drop.register_forward_hook(lambda *_: None)
    if fail:
        raise fail
    return m.cached


def state_of(model, x, history):
    return (
        {name: tensor.tolist() for name, tensor in model.state_dict().items()},
        [(module.training, sorted(vars(module)), len(module._forward_hooks)) for module in model.modules()],
        (model.steps, list(model.seen), x.tolist(), x._version, len(history)),
        (
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
        ),
        nn.Module._call_impl,
    )


@pytest.mark.parametrize("fail", [None, ValueError("no"), KeyboardInterrupt()])
def test_record_puts_everything_back(fail):
    observer = torch.ao.quantization.PerChannelMinMaxObserver(ch_axis=1)
    model = Body(messy, norm=nn.BatchNorm1d(4), drop=nn.Dropout(), observer=observer, steps=0, seen=[])
    x, history = torch.randn(3, 4), []
    before = state_of(model, x, history)
    if fail is None:
        fusescope.record(model, (x, history, fail))
    else:
        with pytest.raises(type(fail)):
            fusescope.record(model, (x, history, fail))
    assert state_of(model, x, history) == before


def test_gradients_and_the_models_own_generators_are_put_back():
    def body(m, x):
        m.layer(x * m.numpy.random() * m.python.random()).sum().backward()
        return m.layer.weight.grad

    model = Body(body, layer=nn.Linear(2, 2), numpy=np.random.default_rng(1), python=random.Random(1))
    model.layer.bias.grad = torch.ones(2)
    assert Graph.record(model, torch.ones(2)).dependences() == [[0]]
    assert (model.layer.weight.grad, model.layer.bias.grad.tolist()) == (None, [1, 1])
    assert (model.numpy.random(), model.python.random()) == (
        np.random.default_rng(1).random(),
        random.Random(1).random(),
    )


def test_watching_changes_no_bit_of_a_training_step():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Flatten(), nn.Linear(288, 2))
    twin, x = copy.deepcopy(model), torch.randn(4, 3, 8, 8)
    torch.manual_seed(1)
    twin(x).sum().backward()
    torch.manual_seed(1)
    with fusescope.Recorder(model) as recorder:
        model(x).sum().backward()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert torch.equal(model[0].weight.grad, twin[0].weight.grad)
    graph = Graph.of(recorder.recording)
    assert graph.op_names == ["conv2d", "add_", "batch_norm", "dropout", "flatten", "linear", "sum", "ones_like"]
    assert "backward" in graph.data["notes"][0]


def test_no_activation_is_kept_alive():
    def body(m, x):
        y = m.layer(x)
        tensor, storage = weakref.ref(y), torch.multiprocessing.reductions.StorageWeakRef(y.untyped_storage())
        y = y.relu()
        assert tensor() is None
        assert storage.expired()
        return y

    model, x = Body(body, layer=nn.Linear(4, 4)), torch.randn(4)
    with torch.no_grad():
        recording = fusescope.record(model, x)
    input_reference = weakref.ref(x)
    del x
    assert input_reference() is None
    assert recording.error is None


def watched(model, x, **options):
    with fusescope.Recorder(model, **options) as recorder:
        model(x).sum().backward()
    return recorder


@pytest.mark.parametrize(
    "record",
    [
        fusescope.record,
        lambda model, x: fusescope.record(model, x, backward=True, repeat=2),
        lambda model, x: fusescope.record(model, x[:3], partial=True),
        watched,
        lambda model, x: watched(model, x, backward=True),
    ],
)
def test_the_recorders_tables_do_not_wait_for_the_garbage_collector(record):
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Watch for each in gc.get_objects())
        result = record(nn.Linear(4, 4), torch.randn(4))
        assert sum(type(each) is Watch for each in gc.get_objects()) == before
    finally:
        gc.enable()
    assert "linear" in Graph.of(getattr(result, "recording", result)).op_names


def test_a_model_whose_recording_was_refused_can_be_freed():
    model = nn.Linear(4, 4)
    reference = weakref.ref(model)
    with fusescope.Recorder(nn.ReLU()), pytest.raises(fusescope.Error, match="Another recording"):
        fusescope.record(model, torch.randn(4))
    del model
    gc.collect()
    assert reference() is None


def sparse(part):
    return torch.sparse_csr_tensor(torch.tensor([0, len(part)]), torch.arange(len(part)), part)


def quantized(part):
    return torch.quantize_per_channel(torch.ones(len(part)), part, torch.zeros(len(part)).long(), 0, torch.qint8)


@pytest.mark.parametrize("life", [0, 40])
@pytest.mark.parametrize("make", [sparse, quantized, lambda part: torch.func.functionalize(torch.sin)(part)])
def test_the_parts_of_a_dead_tensor_are_freed_before_the_next_op(make, life):
    def body(_, x):
        lasting = [make(torch.ones(1).double()) for _ in range(40)]
        for _ in range(5):
            part = torch.ones(4).double()
            whole, storage = make(part), torch.multiprocessing.reductions.StorageWeakRef(part.untyped_storage())
            for _ in range(life):
                x = x + 1
            del part, whole
            x = x + len(lasting)
            assert storage.expired()
        return x

    assert fusescope.record(Body(body), torch.ones(1)).error is None


def test_threads_may_record_while_the_parts_of_a_dead_tensor_are_freed():
    def body(_, x):
        for _ in range(400):
            array = np.ones(2)
            weakref.finalize(array, time.sleep, 1e-4)
            whole = sparse(torch.from_numpy(array))
            del array
            for _ in range(10):
                x = x.sin()
            del whole
        return x

    model = Body(body)
    with fusescope.Recorder(model) as recorder, concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(model, torch.ones(3, 2)))
    assert Graph.of(recorder.recording).op_names.count("sin") == 3 * 400 * 10


def test_a_failed_pass_is_recorded_up_to_the_failing_op():
    model = nn.Sequential(nn.Linear(4, 5), nn.Sequential(nn.Linear(6, 2)))
    with pytest.raises(RuntimeError, match="cannot be multiplied") as raised:
        fusescope.record(model, torch.randn(3, 4))
    graph = Graph.of(raised.value.recording)
    failed = graph.nodes[graph.data["error"]["node"]]
    assert not graph.data["complete"]
    assert (failed, graph.path_of(failed), failed["failed"]) == (graph.ops[1], ["1", "1.0"], True)
    assert [graph.nodes[failed["arguments"][name]["node"]]["shape"] for name in ("input", "weight")] == [[3, 5], [2, 6]]


def test_a_failure_in_python_is_blamed_on_its_layer():
    model = nn.Sequential(nn.ReLU(), nn.BatchNorm2d(4))
    recording = fusescope.record(model, torch.randn(3, 4), partial=True)
    graph = Graph.of(recording)
    assert "expected 4D input" in recording.error
    assert graph.nodes[graph.data["error"]["node"]]["name"] == "1"


def test_an_exception_that_the_model_catches_is_no_failure():
    def body(m, x):
        try:
            return x.view(5)
        except RuntimeError:
            return x.sin()

    graph = Graph.record(Body(body), torch.randn(4))
    assert graph.data["complete"]
    assert [op["failed"] for op in graph.ops] == [True, False]


def test_a_second_recording_is_refused_and_the_first_goes_on():
    model = nn.ReLU()
    with fusescope.Recorder(model) as recorder:
        with pytest.raises(fusescope.Error, match="Another recording"):
            fusescope.record(model, torch.randn(2))
        model(torch.ones(2))
    assert Graph.of(recorder.recording).calls == [""]


def small_gpt():
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=None)
    return transformers.GPT2LMHeadModel(config).eval()


def test_recorder_watches_generate():
    model, ids = small_gpt(), torch.tensor([[5, 6, 7]])
    expected = model.generate(ids, max_new_tokens=3, do_sample=False)
    with fusescope.Recorder(model) as recorder:
        generated = model.generate(ids, max_new_tokens=3, do_sample=False)
    assert torch.equal(generated, expected)
    graph = Graph.of(recorder.recording)
    assert graph.calls.count("lm_head") == 3
    assert graph.field(graph.inputs, "shape") == [[1, 3]]
    assert graph.op("linear", 2)["id"] in graph.reached_from(graph.op("linear", 0)["id"], ["data"])


def test_a_hugging_face_cache_is_input_and_output_and_is_left_alone():
    model = small_gpt()
    cache = model(torch.tensor([[5, 6, 7]])).past_key_values
    graph = Graph.record(model, torch.tensor([[8]]), past_key_values=cache)
    assert cache.get_seq_length() == 3
    assert graph.field(graph.inputs, "shape") == [[1, 1]] + [[1, 2, 3, 8]] * 4
    assert graph.field(graph.outputs, "shape") == [[1, 1, 50]] + [[1, 2, 4, 8]] * 4
    assert graph.dependences()[:2] == [[0, 1, 2, 3, 4], [0, 1]]


def test_updating_statistics_is_a_write_although_its_schema_declares_none():
    def body(m, x):
        torch.batch_norm_update_stats(x, m.mean, m.var, 0.1)
        return m.mean + 1

    model = Body(body, mean=torch.zeros(4), var=torch.ones(4))
    assert Graph.record(model, torch.randn(8, 4)).dependences() == [[0]]
    assert model.mean.tolist() == [0] * 4


WRITES = {
    "scaled": lambda s: s.mul_(2),
    "emptied": lambda s: s.zero_(),
    "given more entries": lambda s: s.add_(CONVERSIONS[s.layout](torch.ones(4, 4))),
    "through an alias": lambda s: s.detach().mul_(2),
    "through its values": lambda s: (s.values() if s.layout != torch._mkldnn else s).mul_(2),
    "through its data": lambda s: [s.data.mul_(2) for _ in range(2)],
    "given other data": lambda s: setattr(s, "data", s * 3),
    "more than once": lambda s: s.mul_(2).zero_().add_(CONVERSIONS[s.layout](torch.ones(4, 4))).mul_(3),
}
CONVERSIONS = {
    torch.sparse_coo: torch.Tensor.to_sparse,
    torch.sparse_csr: torch.Tensor.to_sparse_csr,
    torch._mkldnn: torch.Tensor.to_mkldnn,
}


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("layout", CONVERSIONS, ids=str)
def test_a_write_to_a_tensor_without_a_storage_is_undone(layout, write, inference):
    with torch.inference_mode(inference):
        given, held = (CONVERSIONS[layout](torch.eye(4)) for _ in range(2))
        model = Body(lambda m, s: (WRITES[write](s), WRITES[write](m.held)), held=held)
        fusescope.record(model, given)
        assert torch.equal(given.to_dense(), torch.eye(4))
        assert torch.equal(held.to_dense(), torch.eye(4))


UPPER = torch.tensor([[1.0, 2.0], [0.0, 3.0]])


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        (torch.sparse_coo, lambda s: s.t_()),
        (torch.sparse_coo, lambda s: s.transpose_(0, 1)),
        (torch.sparse_coo, lambda s: s.requires_grad_()),
        (torch.sparse_csr, lambda s: s.resize_(3, 3)),
    ],
)
def test_a_sparse_tensor_gets_its_shape_and_flags_back(layout, change):
    fusescope.record(change, given := CONVERSIONS[layout](UPPER))
    assert (given.to_dense().tolist(), given.requires_grad) == (UPPER.tolist(), False)


def test_the_tensors_that_a_sparse_one_was_built_from_are_put_back():
    values = torch.tensor([1.0, 2.0])
    fusescope.record(lambda v: torch.sparse_csr_tensor(torch.arange(3), torch.arange(2), v, (2, 2)).mul_(2), values)
    assert values.tolist() == [1, 2]


def test_a_quantized_tensor_gets_its_scale_back():
    given = torch.quantize_per_tensor(UPPER, 0.25, 0, torch.quint8)
    fusescope.record(lambda q: q.copy_(torch.quantize_per_tensor(UPPER, 0.5, 3, torch.quint8)), given)
    assert torch.equal(given.dequantize(), UPPER)


def test_a_failed_pass_is_still_one_when_it_is_loaded():
    model = nn.Sequential(nn.ReLU(), nn.BatchNorm2d(4))
    fusescope.record(model, torch.randn(3, 4), partial=True).save("failed.fsr")
    fusescope.record(model, torch.randn(3, 4, 2, 2)).save("whole.fsr")
    failed, whole = map(fusescope.Recording.load, ("failed.fsr", "whole.fsr"))
    assert (failed.error, whole.error) == ("ValueError: expected 4D input (got 2D input)", None)
    assert ("failed with" in repr(failed), "complete" in repr(whole)) == (True, True)


def test_a_jagged_input_does_not_come_to_require_a_gradient():
    x = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.jagged)
    fusescope.record(lambda x: x.requires_grad_().relu().values().sum(), x, backward=True)
    assert (x.requires_grad, x.grad) == (False, None)


@pytest.mark.parametrize("wrap", [Tensor.to_sparse, lambda x: TwoTensor(x, x.clone())])
def test_an_input_of_another_kind_is_a_leaf_again(wrap):
    x, weight = wrap(torch.randn(3, 3)), nn.Parameter(torch.randn(()))
    fusescope.record(lambda x: x.mul_(weight).sum(), x)
    assert (x.is_leaf, x.requires_grad) == (True, False)
