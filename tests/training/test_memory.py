"""A training step's memory and advice, against hooks, the profiler, and really doing it."""

import copy
import functools
import re
import runpy

import corpus
import numpy as np
import pytest
import reference
import torch
import torchvision
import transformers
from support import CASES, Body, Graph, run, script
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import fusescope

GPT = runpy.run_path(str(CASES / "gpt.py"))
pytestmark = pytest.mark.filterwarnings("ignore")


def gpt(batch=8):
    return GPT["GPT"](GPT["Config"](n_layer=3)), (torch.randint(1024, (batch, 128)),)


def resnet(batch=16):
    return torchvision.models.resnet18(num_classes=10), (torch.randn(batch, 3, 128, 128),)


def checkpointed(model, name):
    for module in model.modules():
        if type(module).__name__ == name:
            module.forward = lambda *args, forward=module.forward: checkpoint(forward, *args, use_reentrant=False)
    return model


def memory_of(model, args, **options):
    return fusescope.record(model, args, backward=True).summary(**options)["memory"]


@pytest.mark.parametrize(
    "build", [gpt, resnet, lambda: (checkpointed(gpt()[0], "Block"), gpt()[1])], ids=["gpt", "resnet", "checkpointed"]
)
def test_saved_bytes_and_the_peak(build):
    model, args = build()
    saved, found = reference.saved_bytes(model, args), memory_of(model, args)
    assert found["saved_bytes"] == pytest.approx(saved, rel=0.02)
    assert fusescope.record(model, args).summary()["memory"]["saved_bytes"] == pytest.approx(saved, rel=0.02)
    assert found["peak_bytes"] == pytest.approx(reference.step_peak(model, args), rel=0.1)
    assert sum(found["by_use"].values()) == found["total_bytes"]
    assert found["by_use"]["parameters"] == sum(each.nbytes for each in (*model.parameters(), *model.buffers()))


def test_a_reentrant_checkpoint_frees_its_input_and_that_ones_gradient():
    def forward(model, x):
        x = model.first(x)
        for block in model.blocks:
            x = checkpoint(block, x, use_reentrant=True)
        return x.sum()

    blocks = nn.ModuleList(nn.Sequential(nn.Linear(32, 32), nn.GELU()) for _ in range(24))
    model, args = Body(forward, first=nn.Linear(32, 32), blocks=blocks), (torch.randn(2100, 32),)
    assert memory_of(model, args)["peak_bytes"] == pytest.approx(reference.step_peak(model, args), rel=0.1)


def test_a_failed_pass_is_why_the_largest_batch_is_not_known():
    script("def build():\n    return torch.nn.Linear(4, 4), (torch.ones(2, 3),)")
    done = run("summary", "net.py:build", "--backward", "--memory=1GB", status=1)
    assert "It is not known, since the pass did not reach its end." in done.stdout


def test_a_layer_saves_what_hooks_see_it_save():
    model, args = gpt()
    layers = {
        each["name"]: each["saved_bytes"] for each in Graph.of(fusescope.record(model, args, backward=True)).layers
    }
    x = torch.randn(8, 128, 128, requires_grad=True)
    assert layers["h.1.n2"] == reference.saved_bytes(model.h[1].n2, (x,))
    assert layers["h.1.down"] == 8 * 128 * 512 * 4


def perceptron():
    layers = torch.nn.Linear(64, 256), torch.nn.Mish(), torch.nn.LayerNorm(256), torch.nn.Linear(256, 64)
    return torch.nn.Sequential(*layers), (torch.randn(128, 64),)


@pytest.mark.parametrize("build", [gpt, perceptron])
def test_meta_gives_what_the_cpu_does(build):
    model, args = build()
    real = memory_of(model, args)
    shapes = memory_of(model.to("meta"), (args[0].to("meta"),))
    assert shapes["saved_bytes"] == real["saved_bytes"]
    assert shapes["total_bytes"] == pytest.approx(real["total_bytes"], rel=0.05)  # Meta has no scratch space.


def short_blocks():
    blocks = [Body(lambda m, x: nn.functional.gelu(m.linear(x)), linear=nn.Linear(32, 32)) for _ in range(8)]
    return nn.Sequential(*blocks), (torch.randn(2001, 32),)


def recurrent():
    blocks = [Body(lambda m, x: m.gru(x)[0], gru=nn.GRU(32, 32)) for _ in range(4)]
    return nn.Sequential(*blocks), (torch.randn(20, 51, 32),)


def attending():
    attend = nn.functional.scaled_dot_product_attention
    blocks = [Body(lambda m, x: attend(y := m.fc(x), y, y), fc=nn.Linear(32, 32)) for _ in range(4)]
    return nn.Sequential(*blocks), (torch.randn(7, 200, 32),)


def widening():
    blocks = [Body(lambda m, x: m.fc(x).tanh().tanh().tanh().repeat(1, 4), fc=nn.Linear(128, 32)) for _ in range(6)]
    return nn.Sequential(*blocks), (torch.randn(2001, 128),)


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (recurrent, "Body"),
        (attending, "Body"),
        (widening, "Body"),
        (gpt, "Block"),
        (gpt, "Attention"),
        (gpt, "RMSNorm"),
        (resnet, "BasicBlock"),
        (short_blocks, "Body"),
    ],
)
def test_checkpointing_does_what_is_advised(build, name):
    model, args = build()
    [advice] = [each for each in memory_of(model, args)["checkpointing"] if each["class"] == name]
    peak, flops = reference.step_peak(model, args), reference.flops(model, args)
    checkpointed(model, name)
    assert advice["bytes_saved"] == pytest.approx(peak - reference.step_peak(model, args), rel=0.1)
    assert advice["flops"] == pytest.approx(reference.flops(model, args) - flops, rel=0.1)


@pytest.mark.parametrize(("build", "room"), [(gpt, 200e6), (resnet, 300e6)])
def test_the_largest_batch_fills_the_memory(build, room):
    batch = memory_of(*build(4), memory=int(room))["largest_batch"]
    model, args = build(batch)
    taken = reference.step_peak(model, args) + sum(each.nbytes for each in model.parameters())
    assert taken == pytest.approx(room, rel=0.1)


def contrast(m, x):
    return nn.functional.cross_entropy((z := m(x)) @ z.T, torch.arange(len(x))).backward()


DATASET = torch.randn(8192, 64)
OBSERVED, ROWS = torch.randn(4, 64), DATASET.split(1)
WEIGHTS, CLASS_WEIGHTS = torch.ones(64), torch.ones(10)
LOOPS = {
    "parts as long as a layer is wide": lambda m, x: [m(part).square().mean().backward() for part in x.chunk(2)],
    "noise": lambda m, x: (m(x).sum() + m(torch.randn(len(x), 8, 64)).square().sum()).backward(),
    "learned queries": lambda m, x: (m(x).sum() + m(m.queries.expand(len(x), -1, -1) * 2).square().sum()).backward(),
    "contrastive": contrast,
    "contrastive over two views": lambda m, x: contrast(m, torch.cat([x, -x])),
    "the largest score": lambda m, x: m.first(x).max().backward(),
    "covariance": lambda m, x: ((z := m.first(x)).T @ z).square().sum().backward(),
    "noise for each sample": lambda m, x: (m(x).sum() + m(torch.randn(len(x) * 8, 64)).square().sum()).backward(),
    "pdist": lambda m, x: torch.pdist(m.first(x)[:, :4]).exp().sum().backward(),
    "a sum over three axes": lambda m, x: m.first(x.view(-1, 1, 64)).sum().backward(),
    "a batch that is drawn": lambda m, x: m(torch.randn(len(x), 64)).square().mean().backward(),
    "a batch after a boundary point": lambda m, x: (
        m(torch.zeros(1, 64)).sum() + m(torch.randn(len(x), 64)).square().mean()
    ).backward(),
    "a batch from NumPy": lambda m, x: m(torch.tensor(np.ones(x.shape, "float32"))).square().mean().backward(),
    "a batch of samples": lambda m, x: m(torch.stack([torch.ones(64)] * len(x))).square().mean().backward(),
    "a batch of wide samples": lambda m, x: (
        m(torch.stack([torch.randn(2048) for _ in range(len(x))])[:, :64]).sum().backward()
    ),
    "a batch with a literal target": lambda m, x: (
        (m(torch.randn(len(x), 64))[:, :1] - torch.tensor([[1] * 900] * len(x)).float()).sum().backward()
    ),
    "a batch in two views": lambda m, x: contrast(m, torch.cat([z := torch.randn(len(x), 64), -z])),
    "a batch less a mean": lambda m, x: m(torch.randn(len(x), 64) - WEIGHTS).square().mean().backward(),
    "a batch with class weights": lambda m, x: nn.functional.cross_entropy(
        m(torch.randn(len(x), 64))[:, :10], torch.randint(10, (len(x),)), CLASS_WEIGHTS
    ).backward(),
    "a batch in each of several steps": lambda m, x: [m(each).sum().backward() for each in torch.randn(8, len(x), 64)],
    "a batch cut from more": lambda m, x: m(torch.randn(9001, 64)[: len(x)]).square().mean().backward(),
    "a loader of a dataset": lambda m, x: m(next(iter(DataLoader(DATASET, len(x))))).square().mean().backward(),
    "rows of a dataset": lambda m, x: m(DATASET[torch.randint(8192, (len(x),))]).square().mean().backward(),
    "a dataset that is moved": lambda m, x: m(DATASET.to("cpu")[: len(x)]).square().mean().backward(),
    "a dataset that is flattened": lambda m, x: m(DATASET.view(64, -1, 64).flatten(0, 1)[: len(x)]).sum().backward(),
    "a dataset that is added to": lambda m, x: (
        DATASET[:4].copy_(torch.no_grad()(m)(OBSERVED)),
        m(DATASET[torch.randint(8192, (len(x),))]).square().mean().backward(),
    ),
    "a dataset with a part to validate on": lambda m, x: (
        torch.no_grad()(m)(DATASET[torch.arange(8192) < 2]),
        m(DATASET[: len(x)]).square().mean().backward(),
    ),
    "a dataset with two kinds of index": lambda m, x: (
        m(DATASET[torch.where(torch.rand(len(x)) < 0.5, 0, torch.randint(8192, (len(x),)))]).square().mean().backward()
    ),
    "a dataset less its mean": lambda m, x: m(DATASET[: len(x)] - DATASET.mean(0)).square().mean().backward(),
    "a dataset of rows": lambda m, x: m(torch.cat(ROWS[: len(x)])).square().mean().backward(),
    "a running mean of other data": lambda m, x: m(x - OBSERVED.mean(0)).square().mean().backward(),
    "a mean of each sample": lambda m, x: m(x.view(-1, 2, 32).mean(1).view(-1, 64)).square().mean().backward(),
    "rows that a mask keeps": lambda m, x: m(x.view(-1, 64)[torch.arange(len(x)) % 2 == 0]).square().mean().backward(),
    "rows that are not padding": lambda m, x: (
        m(x.float()[(torch.arange(len(x)) % 2 == 0).nonzero().flatten()]).square().mean().backward()
    ),
    "the hardest rows": lambda m, x: (torch.no_grad()(m)(x).sum(), m(x[list(range(len(x) // 4))]).sum().backward()),
    "a validation with gradients on": lambda m, x: (m(OBSERVED).sum().item(), m(x).square().mean().backward()),
    "a penalty that comes first": lambda m, x: (
        sum(torch.cat([each] * 8).square().sum() for each in m.parameters()) + m(x).square().mean()
    ).backward(),
    "a slice of a dataset": lambda m, x: m(DATASET[: len(x)]).square().mean().backward(),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_largest_batch_of_a_loop_is_the_one_that_took_that_much(name):
    layers = {"first": nn.Linear(64, 256), "last": nn.Linear(256, 64), "queries": nn.Parameter(torch.randn(1, 8, 64))}
    model, large = Body(lambda m, x: m.last(m.first(x).relu()), **layers), torch.randn(1500, 64)
    held = (*model.parameters(), *([DATASET] if "dataset" in name else [] if name.startswith("a batch") else [large]))
    room = reference.allocated_peak(lambda: LOOPS[name](model, large)) + sum(each.nbytes for each in held)
    model.zero_grad()
    small = large[:128].clone()
    with fusescope.Recorder(model, backward=True) as recorder:
        LOOPS[name](model, small)
    assert recorder.recording.summary(memory=room)["memory"]["largest_batch"] == pytest.approx(1500, rel=0.1)


def two_views(z):
    return torch.cat([z, z.flip(1)])


PAIRS = {
    "cosines": lambda m, z: torch.cosine_similarity((v := two_views(z))[:, None], v[None], dim=-1).logsumexp(1),
    "differences": lambda m, z: ((v := two_views(z))[:, None] - v[None]).square().sum(-1),
    "differences of a slice": lambda m, z: (z[1:, None] - z[None, 1:]).square().sum(-1),
    "a product of three axes": lambda m, z: ((v := two_views(z))[None] @ v[None].mT).exp(),
    "a few anchors": lambda m, z: (m.tail(z) @ z[:12].T).softmax(-1),
    "triplets": lambda m, z: ((v := torch.cat([z, -z, z * z]).chunk(3))[0][:, None] - v[1][None]).square(),
    "all but the last": lambda m, z: ((v := z[: len(z) - 1]) @ v.T).exp(),
    "a queue": lambda m, z: (z @ torch.cat([z, torch.ones(9001, 16)]).T).exp(),
    "smoothing": lambda m, z: m.tail((-torch.cdist(z, z)).softmax(1) @ z),
    "an identity": lambda m, z: m.tail(torch.eye(len(z)) @ z),
    "a random mix": lambda m, z: m.tail(torch.rand(len(z), len(z)).softmax(1) @ z),
    "queries first": lambda m, z: m.tail(m.first.weight[:9, None].repeat(1, len(z), 1)) + z.mean(),
    "samples first": lambda m, z: m.tail(z.mean(0) + torch.randn(9, len(z), 16)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_largest_batch_where_the_name_of_the_batch_is_lost(name):
    tail = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 16))
    model = Body(lambda m, x: PAIRS[name](m, m.first(x)).square().mean(), first=nn.Linear(16, 16), tail=tail)
    x = torch.randn(410, 16)
    room = reference.step_peak(model, (x,)) + sum(each.nbytes for each in (*model.parameters(), x))
    assert memory_of(model, (x[:41].clone(),), memory=room)["largest_batch"] == pytest.approx(410, rel=0.1)


def test_the_largest_batch_of_a_model_without_a_loss():
    model, ids = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 10)), torch.randint(50, (600, 20))
    room = reference.step_peak(model, (ids,)) + sum(each.nbytes for each in (*model.parameters(), ids))
    assert memory_of(model, (ids[:7].clone(),), memory=room)["largest_batch"] == pytest.approx(600, rel=0.1)


def test_the_largest_batch_from_a_batch_of_one():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=100, attn_implementation="eager", use_cache=False, **sizes)
    model, ids = transformers.LlamaModel(config), torch.randint(100, (48, 24))
    room = reference.step_peak(model, (ids,)) + sum(each.nbytes for each in model.parameters())
    assert memory_of(model, (ids[:1].clone(),), memory=room)["largest_batch"] == pytest.approx(48, rel=0.1)


def test_the_batch_is_the_axis_of_that_name():
    model = nn.TransformerEncoderLayer(32, 2, 64)
    room = reference.step_peak(model, (torch.randn(20, 100, 32),)) + sum(each.nbytes for each in model.parameters())
    recording = fusescope.record(model, torch.randn(20, 3, 32), backward=True, dims="seq,batch,_")
    assert recording.summary(memory=room)["memory"]["largest_batch"] == pytest.approx(100, rel=0.1)


def test_an_old_cache_is_not_alive_to_the_end():
    config = transformers.GPT2Config(vocab_size=50, n_layer=4, n_head=2, n_embd=64)
    model = transformers.GPT2LMHeadModel(config).eval()
    with fusescope.Recorder(model) as recorder:
        model.generate(torch.ones(1, 4, dtype=torch.long), min_new_tokens=64, max_new_tokens=64, do_sample=False)
    cache = 4 * 2 * 67 * 64 * 4
    assert cache < recorder.recording.summary()["memory"]["peak_bytes"] < 1.5 * cache


@pytest.mark.corpus
def test_a_step_is_what_pytorch_ran(name):
    model, args, kwargs = corpus.build(name)
    fresh = functools.partial(copy.deepcopy, copy.deepcopy(model))  # Some keep tensors from one pass for the next.
    try:
        expected = reference.gradients(fresh(), args, kwargs)
    except (RuntimeError, AttributeError) as error:
        pytest.skip(f"PyTorch has no backward pass for it: {str(error)[:60]}")
    seen = {}
    hooks = [
        each.register_post_accumulate_grad_hook(lambda each, name=name: seen.update({name: each.grad}))
        for name, each in model.named_parameters()
        if each.requires_grad
    ]
    graph = Graph.of(fusescope.record(model, args, kwargs, backward=True))
    assert {name for name, each in expected.items() if each is not None} == set(seen)
    assert all(torch.allclose(each, expected[name], rtol=0, atol=0, equal_nan=True) for name, each in seen.items())
    assert all(each.grad is None for each in model.parameters())
    for hook in hooks:
        hook.remove()

    assert all(op["forward_op"] is not None for op in graph.ops if op["phase"] == "backward")
    assert graph.data["memory"]["saved_bytes"] == pytest.approx(reference.saved_bytes(fresh(), args, kwargs), rel=0.02)
    assert graph.data["memory"]["peak_bytes"] == pytest.approx(reference.step_peak(fresh(), args, kwargs), rel=0.1)
    # The counter skips the CPU's fused attention, and counts a grouped convolution's weight gradient for each group.
    if not any(op["category"] == "attention" or op["arguments"].get("groups", 1) > 1 for op in graph.ops):
        assert sum(op["flops"] or 0 for op in graph.ops) == reference.flops(fresh(), args, kwargs)


def held_by(sparse):
    parts = (
        (sparse._indices(), sparse._values())
        if sparse.is_sparse
        else (sparse.crow_indices(), sparse.col_indices(), sparse.values())
    )
    return sum(part.untyped_storage().nbytes() for part in parts)


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_sparse_tensor_counts_as_its_indices_and_values(convert):
    dense, weight = torch.ones(50, 50), nn.Parameter(torch.ones(50, 2))
    made = Body(lambda m, x: torch.sparse.mm(convert(x), m.weight), weight=weight)
    assert memory_of(made, (dense,))["saved_bytes"] == held_by(convert(dense))
    held = Body(lambda m: torch.sparse.mm(m.graph, m.weight), weight=weight)
    held.register_buffer("graph", convert(dense))
    assert memory_of(held, ())["by_use"]["parameters"] == held_by(held.graph) + weight.nbytes


def test_sparse_gradients_and_their_momentum_have_their_uses():
    model = Body(lambda m, ids: m.table(ids), table=nn.Embedding(1000, 16, sparse=True))
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    with fusescope.Recorder(model, backward=True) as recorder:
        (model(torch.arange(50)) * 2).sum().backward()
        optimizer.step()
        torch.ones(100_000).sum()
    found = recorder.recording.summary()["memory"]["by_use"]
    assert found["gradients"] == held_by(model.table.weight.grad)
    assert found["optimizer_state"] == held_by(optimizer.state[model.table.weight]["momentum_buffer"])


def test_packed_weights_are_said_to_be_left_out():
    body = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)))
    model, x = nn.Sequential(body, nn.Linear(4, 1)), torch.ones(2, 4)
    with pytest.warns(UserWarning, match="leaves out packed weights"):
        fusescope.record(model, x, backward=True).summary()


def test_a_quantized_layer_is_frozen():
    body = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)))
    recording = fusescope.record(nn.Sequential(body, nn.Linear(4, 1)), torch.ones(2, 4), backward=True)
    assert recording.summary()["total"]["frozen_parameters"] == 4 * 4 + 4
    assert [each["parameter"] for each in recording.to_dict()["gradients"]] == ["1.bias", "1.weight"]


@pytest.mark.parametrize("others", [0, 100], ids=["alone", "among many"])
def test_a_storage_counts_only_while_it_has_its_bytes(others):
    """Offloading frees a storage by resizing it to nothing, and gives it its room back later."""

    def borrow(m, x):
        for buffer in m.spare:
            buffer.untyped_storage().resize_(400_000)
            x = x * buffer.fill_(1).sum()
            buffer.untyped_storage().resize_(0)
        return x * m.weight

    spare, small = [torch.ones(100_000) for _ in range(3)], [torch.ones(1) for _ in range(others)]
    for buffer in spare:
        buffer.untyped_storage().resize_(0)
    model = Body(borrow, weight=nn.Parameter(torch.ones(1)), spare=spare, small=nn.ParameterList(small))
    found = memory_of(model, (torch.ones(1),))
    assert found["total_bytes"] == pytest.approx(400_000, abs=1000)
    assert found["peak_bytes"] == pytest.approx(400_000, abs=1000)


@pytest.mark.parametrize("backward", [False, True])
def test_a_meta_tensor_takes_nothing_in_a_real_pass(backward):
    def offload(m, x):
        return (x * m.weight, x.expand(1000, -1).to("meta"))[0]

    parked = nn.Parameter(torch.empty(1000, device="meta"))
    model = Body(offload, weight=nn.Parameter(torch.ones(8)), parked=parked).train(backward)
    found = fusescope.record(model, torch.ones(8), backward=backward).summary()
    assert found["memory"]["total_bytes" if backward else "peak_bytes"] < 200
    assert found["total"]["bytes"] < 400


def test_fake_tensors_give_what_real_ones_do():
    with FakeTensorMode():
        fake = memory_of(*perceptron())
    assert fake["total_bytes"] == pytest.approx(memory_of(*perceptron())["total_bytes"], rel=0.05)


def test_a_bound_method_in_train_mode_has_saved_activations():
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh())
    assert fusescope.record(model.forward, torch.randn(4, 8)).summary()["memory"]["saved_bytes"] == 4 * (8 + 16) * 4


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: nn.functional.linear(x, m.half_weight.type_as(x)).square().mean(),
        lambda m, x: torch.einsum("bi,bj->ij", z := m.fc(x), z).relu().mean(),
    ],
)
def test_the_largest_batch_leaves_alone_what_does_not_grow(body):
    model = Body(body, fc=nn.Linear(256, 512), half_weight=nn.Parameter(torch.randn(512, 256).half()))
    x = torch.randn(3000, 256)
    room = reference.step_peak(model, (x,)) + sum(each.nbytes for each in model.parameters())
    assert memory_of(model, (x[:7].clone(),), memory=room)["largest_batch"] == pytest.approx(3000, rel=0.1)


@pytest.mark.parametrize("rows", [17, 404])
def test_a_validation_batch_that_comes_first_is_not_taken_for_the_batch(rows):
    def largest(*before):
        with fusescope.Recorder(model, backward=True) as recorder:
            for each in before:
                loss = torch.no_grad()(model)(each).sum()
                loss.item()
            model(x).sum().backward()
        model.zero_grad()
        return re.search(r"([\d,]+) in 10 MB.*?now (\d+)", recorder.recording.table(memory="10MB"), re.DOTALL).groups()

    model, x = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 10)), torch.ones(101, 64)
    (alone, _), (after, batch) = largest(), largest(torch.ones(rows, 64))
    assert batch == "101"
    alone, after = (int(each.replace(",", "")) for each in (alone, after))
    assert alone * (0.9 if rows < 101 else 0.2) < after <= alone  # A validation batch is taken to grow too.


def test_a_dataset_is_not_counted_as_what_a_step_adds():
    model, data = nn.Linear(64, 10), torch.ones(10_000, 64)
    with fusescope.Recorder(model, backward=True) as recorder:
        model(data[torch.arange(7)]).sum().backward()
    memory = recorder.recording.summary()["memory"]
    assert memory["peak_bytes"] < 10_000 < data.nbytes < memory["total_bytes"]


def test_an_input_that_is_split_whole_is_counted_as_one_that_is_chunked():
    def peak(parts):
        with fusescope.Recorder(model := nn.Linear(2000, 2), backward=True) as recorder:
            for part in parts(x):
                model(part).sum().backward()
        return recorder.recording.summary()["memory"]["peak_bytes"]

    x = torch.ones(64, 2000)
    assert peak(lambda x: x.split(32)) == peak(lambda x: x.chunk(2)) > x.nbytes


def test_what_only_moves_running_statistics_is_not_the_batch():
    model, data = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8)), torch.randn(64, 4)
    with fusescope.Recorder(model, backward=True) as recorder:
        torch.no_grad()(model)(data)
        model(torch.randn(7, 4)).square().sum().backward()
    assert "now 7." in recorder.recording.table(memory="1MB")
