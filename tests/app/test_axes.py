"""Named axes, against a second recording at other sizes."""

import corpus
import pytest
import torch
from support import Body, Graph, run
from torch import nn
from torch.nn import functional as F

import fusescope


def size_of(name, size, before, after):
    """What an axis such as "batch·4" measures when the named sizes change."""
    for factor in (name or "").split("·"):
        size = size * after.get(factor, 1) // before.get(factor, 1)
    return size


def check_names(record, before, after):
    """Exactly the named axes change, and as their names say."""
    first, second = Graph.of(record(**before)), Graph.of(record(**after))
    assert first.data["axis_clashes"] == []
    for one, other in zip(first.nodes, second.nodes, strict=True):
        if one["kind"] == "tensor":
            expected = [size_of(*axis, before, after) for axis in zip(one["dims"], one["shape"], strict=True)]
            assert other["shape"] == expected, (one, first.nodes[one["id"] - 1])
    return first.nodes[first.outputs[0]]["dims"]


@pytest.mark.parametrize(
    ("dims", "body"),
    [
        ([None, "batch", "seq"], lambda m, x: x.permute(2, 0, 1)),
        (["seq", "batch", None], lambda m, x: x.transpose(0, 1) + torch.ones(4)),
        (["batch", None], lambda m, x: x.mean(1)),
        (["batch", "seq", "seq"], lambda m, x: F.cosine_similarity(x[:, None], x[:, :, None], dim=-1)),
        (["batch", "seq", "seq"], lambda m, x: x @ x.mT),
        (["seq", "batch"], lambda m, x: torch.einsum("bsd,d->sb", x, torch.ones(4))),
        (["batch", None, "seq"], lambda m, x: F.conv1d(x.mT, torch.ones(4, 4, 3), padding=1)),
        (["batch", "seq", None], lambda m, x: F.scaled_dot_product_attention(x, x[:, :2], x[:, :2])),
        (["batch", "seq", None], lambda m, x: torch.ones(9, 4)[x.argmax(-1)]),
        (["batch", "seq", None], lambda m, x: torch.cat([x, x], -1)),
        ([None, "batch", "seq", None], lambda m, x: torch.stack([x, x])),
        (["batch·seq", None], lambda m, x: x.flatten(0, 1)),
        (["batch", "seq", None], lambda m, x: x.view(-1, 4).sin().view(x.shape)),
        (["batch", None, "seq", None], lambda m, x: x.view(*x.shape[:2], 2, 2).transpose(1, 2)),
        (["seq", None], lambda m, x: x[0]),
        (["batch", "seq", None], lambda m, x: torch.atleast_3d(x.sum(-1))),
        ([None, "seq", None], lambda m, x: torch.atleast_3d(x.sum(-1), x[0, :, 0])[1]),
        ([None, "batch"], lambda m, x: torch.atleast_2d(x[:, 0, 0])),
        (["batch", "seq", None], lambda m, x: F.mse_loss(x, x.sin(), reduction="none")),
        (["batch", "seq"], lambda m, x: F.cross_entropy(x.mT, x.argmax(-1), reduction="none")),
        (["seq", None], lambda m, x: F.cross_entropy(y := x.transpose(0, 1), y.softmax(1), reduction="none")),
        (["batch·seq"], lambda m, x: F.nll_loss(y := x.flatten(0, 1), y.argmax(1), reduction="none")),
    ],
)
def test_names_follow_each_ops_rule_and_not_equal_sizes(dims, body):
    def record(batch, seq):
        return fusescope.record(Body(body), torch.randn(batch, seq, 4), dims="batch,seq")

    assert check_names(record, {"batch": 4, "seq": 4}, {"batch": 3, "seq": 5}) == dims


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "BertForMaskedLM", "LlamaForCausalLM"])
def test_exactly_the_named_axes_of_a_transformer_change(name, attention):
    model, _, _ = corpus.build(f"transformers:{name}", attn_implementation=attention, use_cache=False)

    def record(batch, seq):
        ids = torch.ones(batch, seq, dtype=torch.long)
        mask = torch.ones(batch, seq, dtype=torch.long).tril(4)
        return fusescope.record(model, ids, {"attention_mask": mask}, dims=["batch,seq"] * 2)

    assert check_names(record, {"batch": 4, "seq": 8}, {"batch": 3, "seq": 7}) == ["batch", "seq", None]


@pytest.mark.parametrize("name", ["torchvision:shufflenet_v2_x0_5", "timm:mobilevit_xxs", "torchvision:swin_t"])
def test_exactly_the_batch_axes_of_a_vision_model_change(name):
    model, (image,), _ = corpus.build(name)

    def record(batch):
        return fusescope.record(model, image.repeat(batch, 1, 1, 1), dims="batch,...")

    assert check_names(record, {"batch": 2}, {"batch": 3}) == ["batch", None]


def test_pairing_two_names_is_warned_of():
    recording = fusescope.record(Body(lambda m, x: x / x.sum(1)), torch.ones(3, 3), dims="batch,seq")
    with pytest.warns(UserWarning, match=r"div at test_axes.py:\d+ pairs the axis seq=3 with batch=3"):
        assert "batch=3 × seq=3" in recording.to_svg()


def test_a_saved_recording_can_be_named_and_wrong_names_are_refused():
    fusescope.record(Body(lambda m, x, y: x.sum() + y), (torch.ones(2, 3, 4), torch.ones(5))).save("net.fsr")
    graph = Graph.export("net.fsr", "--dims=a,...,b", "--dims=c")
    assert graph.field(graph.inputs, "dims") == [["a", None, "b"], ["c"]]
    said = run("summary", "net.fsr", "--dims=_,n", "--dims=n", status=2).stderr
    assert all(part in said for part in ("'n' is 3 at axis 1", "5 at axis 0"))
    assert "more axes" in run("summary", "net.fsr", "--dims=a,b,c,d", status=2).stderr
    assert "not an input" in run("summary", "net.fsr", "--dims=z=a", status=2).stderr


def test_a_library_model_gets_its_usual_names():
    graph = Graph.export("torchvision:squeezenet1_1", "--device=meta")
    assert graph.field(graph.inputs + graph.outputs, "dims") == [
        ["batch", "channels", "height", "width"],
        ["batch", None],
    ]


def test_an_axis_that_lost_one_of_its_names_is_no_clash():
    def restacked(x):
        return torch.stack(list(x.unbind(1)), 1).reshape(-1, 8) * x.reshape(-1, 8)

    assert fusescope.record(restacked, torch.ones(2, 7, 32), dims="batch,seq").to_dict()["axis_clashes"] == []


def test_a_reshape_that_changes_nothing_moves_no_name():
    def heads(x):
        return x.unsqueeze(1).reshape(len(x), 1, x.shape[1], 8)

    graph = Graph.of(fusescope.record(heads, torch.ones(3, 1, 8), dims="batch,seq"))
    assert graph.field(graph.outputs, "dims") == [["batch", None, "seq", None]]


def test_record_saves_the_names_that_it_gives_a_recording():
    fusescope.record(nn.Linear(8, 4), torch.randn(2, 8), dims="old").save("a.fsr")
    run("record", "a.fsr", "--dims", "batch", "-o", "b.fsr")
    graph = fusescope.Recording.load("b.fsr").to_dict()
    assert graph["complete"]
    assert graph["nodes"][graph["outputs"][0]]["dims"] == ["batch", None]


def test_the_weights_of_fast_attention_have_no_axis_of_features():
    x, model = torch.randn(2, 8, 8), nn.MultiheadAttention(8, 2, batch_first=True).eval()
    with torch.no_grad():
        graph = fusescope.record(lambda x: model(x, x, x), x, dims="b,seq,embed").to_dict()
    result, weights = (graph["nodes"][each]["dims"] for each in graph["outputs"])
    assert result == ["b", "seq", "embed"]
    assert "embed" not in (weights or [])


@pytest.mark.parametrize("body", [lambda m, x: x.view(len(x), -1, 8, 4), lambda m, x: x.unflatten(1, (-1, 8))])
def test_the_size_of_a_single_chunk_is_not_the_axis(body):
    graph = Graph.of(fusescope.record(Body(body), torch.randn(3, 8, 4), dims="batch,seq"))
    assert graph.nodes[graph.outputs[0]]["dims"] == ["batch", None, None, None]


def test_what_is_repeated_for_a_batch_of_one_gets_no_batch():
    model = Body(lambda m, x: (torch.ones(4, 5, 8) * 2).repeat(len(x), 1, 1) @ x.view(-1, 8, 2))

    def record(batch):
        return fusescope.record(model, torch.randn(batch, 4, 8, 2), dims="batch")

    assert check_names(record, {"batch": 1}, {"batch": 3}) == ["batch·4", None, None]


def test_the_axes_that_an_out_tensor_had_clash_with_nothing():
    x = torch.rand(3, 3)
    graph = fusescope.record(lambda x: torch.tanh(x.t(), out=torch.empty_like(x)), x, dims="a,b").to_dict()
    assert not graph["axis_clashes"]
    assert graph["nodes"][graph["outputs"][0]]["dims"] == ["b", "a"]
