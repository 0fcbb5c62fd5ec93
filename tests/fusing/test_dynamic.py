"""--dynamic and dynamic=, and models that only torch.export can follow."""

import inspect
import json
import pickle

import corpus
import pytest
import torch
from calls import R, net
from support import error_of, run, script
from test_backend import Block, Classifier, padded
from torch import nn
from torch.export import Dim

import fusescope
from fusescope._conventions import usual_dims

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")
SIZES = [(2, 6), (1, 1), (1, 9), (5, 1), (8, 8), (3, 70)]


def selected(report):
    return {each["rule"] for each in report["candidates"] if each["selected"] and each["runnable"]}


@pytest.mark.parametrize("example", [(2, 6), (1, 1), (8, 8)])
def test_a_module_takes_any_size_whatever_its_example(example):
    model = Block()
    fused, report = fusescope.fuse(model, padded(*example), dims=["x=batch,seq", "keep=batch,seq"], dynamic="batch,seq")
    assert {"attention", "sibling-linear"} <= selected(report)
    assert {"batch": 1, "seq": 1} in report["plan"]["saving"]["sizes"]
    for module in (fused, pickle.loads(pickle.dumps(fused))):
        for size in SIZES:
            assert error_of(module(*(args := padded(*size))), model(*args)) < 1e-5
        with pytest.raises(fusescope.Error, match="the same seq in every input"):
            module(R(2, 6, 8), torch.ones(2, 1, dtype=torch.bool))


def test_an_axis_that_is_not_named_dynamic_stays_fixed():
    fused, _ = fusescope.fuse(net(lambda m, x: m.fc(x).relu()), R(2, 6, 8), dims="batch,seq", dynamic=["batch"])
    assert fused(R(3, 6, 8)).shape == (3, 6, 8)
    with pytest.raises(fusescope.Error, match=r"shape \[batch, 6, 8\]"):
        fused(R(2, 5, 8))


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.fc(x).relu() if len(x) > 3 else x,
        lambda m, x: m.fc(x).relu() if len(x) > 1 else x,
        lambda m, x: m.fc(x).relu() if len(x) < 40 else x,
        lambda m, x: m.fc(x).relu() if len(x) % 2 == 0 else x,
        lambda m, x: m.fc(x).relu().squeeze().sum(0),
        lambda m, x: sum(m.fc(row).relu() for row in x),
        lambda m, x: m.fc(x * x.shape[0]).relu(),
        lambda m, x: m.fc(x[:4]).relu(),
        lambda m, x: (x @ x.T / x.shape[0] ** 0.5).softmax(-1) @ x,
        lambda m, x: x * (x.pow(2).sum(-1, keepdim=True) / (2 * x.shape[0]) + 1e-6).rsqrt(),
    ],
)
def test_what_depends_on_a_size_is_followed_or_raises(body):
    model = net(body)
    try:
        fused, _ = fusescope.fuse(model, R(4, 8), dims="batch", dynamic="batch")
    except fusescope.Error as refusal:
        assert "Leave those axes fixed" in refusal.next_step
        return
    answered = []
    for size in (1, 2, 3, 4, 5, 6, 8, 50):
        try:
            result = fused(x := R(size, 8))
        except fusescope.Error:
            continue
        torch.testing.assert_close(result, model(x))
        answered.append(size)
    assert len(answered) > 1


def test_a_saved_classifier_takes_any_batch_and_image():
    torch.save((model := Classifier()).state_dict(), "net.pth")
    script("from torch.nn import functional as F\n" + inspect.getsource(Classifier))
    options = [
        "--input=1x3x8x8",
        "--dims=batch,c,h,w",
        "--dynamic=batch,h,w",
        "--save=f.pt2",
        "--weights=net.pth",
        "--json",
    ]
    report = json.loads(run("fuse", "net.py", *options).stdout)
    assert selected(report) == {"conv-bn", "conv-act"}
    saved = torch.export.load("f.pt2").module()
    for shape in [(1, 3, 8, 8), (4, 3, 20, 9), (2, 3, 5, 5)]:
        assert error_of(saved(x := R(shape)), model(x)) < 1e-5


@pytest.mark.parametrize(
    ("result", "other"),
    [("y if x.shape[0] > 1 else -y", R(1, 8)), ("y + x.is_contiguous()", R(8, 3).T)],
)
def test_a_saved_file_raises_where_the_model_takes_another_path(result, other):
    script(f"""
    class Net(nn.Module):
        def forward(self, x):
            y = x * x.sigmoid()
            return {result}
    """)
    run("fuse", "net.py", "--input=4x8", "--dims=batch", "--dynamic=batch", "--save=f.pt2")
    saved = torch.export.load("f.pt2").module()
    assert error_of(saved(x := R(3, 8)), x * x.sigmoid() + ("contiguous" in result)) < 1e-6
    with pytest.raises((RuntimeError, AssertionError)):
        saved(other)


def test_a_file_takes_keywords_that_skip_others():
    script("""
    class Net(nn.Module):
        def forward(self, a=None, skipped=None, b=None, scale=1):
            return (a * a.sigmoid() - b) * scale
    def make():
        return Net(), (), {"scale": 3, "b": torch.randn(4), "a": torch.randn(4)}
    """)
    assert "m(scale=3, b=…, a=…)" in run("fuse", "net.py:make", "--save=f.pt2").stdout
    a, b = R(2, 4)
    assert error_of(torch.export.load("f.pt2").module()(a=a, b=b, scale=3), (a * a.sigmoid() - b) * 3) < 1e-6


def test_the_sizes_that_are_reported_are_those_that_the_file_takes():
    script("""
    def make():
        layers = [each for _ in range(3) for each in (nn.Conv2d(8, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval(), (torch.randn(2, 8, 64, 64),)
    """)
    done = run("fuse", "net.py:make", "--dims=batch,c,h,w", "--dynamic=batch,h,w", "--save=f.pt2", "--json")
    saved, sizes = torch.export.load("f.pt2").module(), json.loads(done.stdout)["plan"]["saving"]["sizes"]
    assert {"batch": 1, "h": 32, "w": 32} in sizes
    for each in sizes:
        assert saved(R(each["batch"], 8, each["h"], each["w"])).shape == (each["batch"], 8)
    assert ({"batch": 2, "h": 1, "w": 64} in sizes) != ("The file raises at batch=2, h=1, w=64" in done.stderr)


def test_an_axis_that_stays_fixed_is_named_and_bans_no_size_of_another():
    model = net(lambda m, x: m.fc(x).relu() if x.shape[1] // 2 == 2 else -x)
    with pytest.warns(UserWarning, match="no other seq than 4"):
        fused, report = fusescope.fuse(model, R(2, 4, 8), dims="batch,seq", dynamic="batch,seq")
    assert {"batch": 1, "seq": 4} in report["plan"]["saving"]["sizes"]
    assert error_of(fused(x := R(1, 4, 8)), model(x)) < 1e-5


def test_a_model_that_fails_on_one_pixel_may_have_a_batch_of_one():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(), nn.InstanceNorm2d(4)).eval()
    fused, _ = fusescope.fuse(model, R(2, 3, 6, 6), dims="batch,c,h,w", dynamic="batch,h,w")
    assert error_of(fused(x := R(1, 3, 5, 7)), model(x)) < 1e-4


def test_a_path_for_few_tokens_bans_each_size_of_one():
    model = net(lambda m, x: x.relu() if x.shape[0] * x.shape[1] < 4 else x * x.sigmoid())
    with pytest.warns(UserWarning, match="another path"):
        fused, report = fusescope.fuse(model, R(4, 6, 8), dims="batch,seq", dynamic="batch,seq")
    assert all(1 not in each.values() for each in report["plan"]["saving"]["sizes"])
    with pytest.raises(fusescope.Error, match="more than 1"):
        fused(R(1, 2, 8))


def test_a_model_that_fails_on_large_images_may_have_a_batch_of_one():
    model = net(lambda m, x: (x.flatten(1) + m.positions[: x.shape[1] * x.shape[2]]).sigmoid(), positions=R(100))
    fused, _ = fusescope.fuse(model, x := R(1, 6, 6), dims="batch,h,w", dynamic="batch,h,w")
    assert error_of(fused(x), model(x)) < 1e-6


def test_a_tensor_in_a_closure_takes_no_inputs_axes():
    scale = R(3)
    arguments = (lambda x: x * scale, R(4, 3))
    fused, _ = fusescope.fuse(lambda scaled, x: scaled(x).sin(), arguments, dims="x=n,c", dynamic="n")
    assert error_of(fused(arguments[0], x := R(9, 3)), (x * scale).sin()) < 1e-6


def test_each_keyword_has_its_own_axes_in_whatever_order_they_come():
    def model(fixed, free):
        return fixed * fixed.sigmoid(), free.sin()

    fused, _ = fusescope.fuse(model, (), {"free": R(4), "fixed": R(3)}, dims="free=n", dynamic="n")
    torch.testing.assert_close(fused(*(inputs := (R(3), R(9)))), model(*inputs))
    with pytest.raises(fusescope.Error, match="'fixed'"):
        fused(R(5), R(4))


def test_the_mask_of_a_sound_has_its_axes():
    inputs = {"input_values": R(2, 400), "attention_mask": torch.ones(2, 400)}
    assert usual_dims(lambda **_: None, (), inputs) == "input_values=batch,samples\nattention_mask=batch,samples"


def test_an_exported_file_that_is_dynamic_stays_so():
    model, batch, seq = Block(), Dim("batch"), Dim("seq", max=64)
    program = torch.export.export(model, padded(2, 6), dynamic_shapes=[{0: batch, 1: seq}] * 2)
    torch.export.save(program, "net.pt2")
    assert "attention" in selected(json.loads(run("fuse", "net.pt2", "--save=f.pt2", "--json").stdout))
    for module in (torch.export.load("f.pt2").module(), fusescope.fuse(program, padded(2, 6))[0]):
        for size in SIZES[:-1]:
            assert error_of(module(*(args := padded(*size))), model(*args)) < 1e-5
        with pytest.raises((fusescope.Error, RuntimeError, AssertionError), match="64"):
            module(*padded(2, 65))


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("dynamic", [(), ("batch", "seq")])
def test_a_library_encoder_takes_any_mask(attention, dynamic):
    model, _, inputs = corpus.build("transformers:BertForMaskedLM", attn_implementation=attention)
    ids = inputs["input_ids"][:1].repeat(2, 1)
    right = (torch.arange(ids.shape[1])[None] < torch.tensor([[99], [3]])).long()
    fused, report = fusescope.fuse(model, (), {"input_ids": ids, "attention_mask": right}, dynamic=dynamic)
    assert "sibling-linear" in selected(report)
    for mask in [right, right.flip(1), torch.ones_like(right), *([right[1:, :5], right[:, :1]] if dynamic else [])]:
        given = {"input_ids": torch.randint_like(mask, 20), "attention_mask": mask}
        assert error_of(fused(**given), dict(model(**given))) < 1e-4


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_dynamic_text_model_compiles_whole(dynamic):
    model, _, _ = corpus.build("transformers:LlamaForCausalLM", use_cache=False)
    example, other = ({"input_ids": torch.randint(20, s), "attention_mask": torch.ones(s)} for s in [(2, 6), (3, 5)])
    fused, _ = fusescope.fuse(model, (), example, dynamic="batch,seq")
    compiled = torch.compile(fused, backend="eager", fullgraph=True, dynamic=dynamic)
    assert error_of(compiled(**other), dict(model(**other))) < 1e-4


def test_a_plan_that_was_chosen_on_the_recording_is_the_one_saved():
    script("""
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x).relu(), x * x.sigmoid()
    def build():
        return Net(8, 8), (torch.randn(2, 8),)
    """)
    run("fuse", "net.py:build", "--rules=silu", "--save-plan=plan.json")
    run("fuse", "net.py:build", "--plan=plan.json", "--dims=batch", "--dynamic=batch", "--save=f.pt2")
    graph = str(torch.export.load("f.pt2").graph)
    assert "silu" in graph
    assert "relu" in graph
    assert "addmm_activation" not in graph


@pytest.mark.parametrize(
    ("options", "said", "status"),
    [
        (["--dynamic=batch"], "Name the axes with --dims", 2),
        (["--dims=batch", "--dynamic=rows"], "The names are: batch", 2),
        (["--dims=batch,width", "--dynamic=width"], "holds for one size only", 1),
    ],
)
def test_an_axis_that_cannot_be_dynamic_is_explained(options, said, status):
    script("def build():\n    return nn.Sequential(nn.Linear(8, 8), nn.ReLU()), (torch.randn(2, 8),)\n")
    assert said in run("fuse", "net.py:build", "--save=f.pt2", *options, status=status).stderr


def test_a_refusal_by_torch_export_gives_its_true_reason():
    x, mask = torch.randn(4, 3), torch.tensor([True, True, False, False])
    with pytest.raises(fusescope.Error, match="depends on a tensor's values") as raised:
        fusescope.fuse(lambda x, mask: x[: int(mask.sum())].relu(), (x, mask))
    assert "one size only" not in str(raised.value)

    def other_under_export(x):
        return (None if torch.compiler.is_exporting() else x)[0].relu()

    with pytest.raises(fusescope.Error, match=r"Under it, test_dynamic.py:\d+ raises TypeError"):
        fusescope.fuse(other_under_export, x, dims="batch,_", dynamic="batch")


def pooled(m, x):
    y = m.conv(x).relu().squeeze(-1)
    return y.mean(-1) if y.dim() == 3 else y


def test_a_squeezed_size_that_follows_from_an_axis_may_not_be_one():
    model = net(pooled, conv=torch.nn.Conv1d(3, 4, 4, stride=4))
    fused, _ = fusescope.fuse(model, R(2, 3, 32), dims="_,_,time", dynamic="time")
    assert error_of(fused(x := R(2, 3, 9)), model(x)) < 1e-5
    with pytest.raises(fusescope.Error, match="follows from other sizes"):
        fused(R(2, 3, 7))


def test_a_path_for_size_one_that_only_changes_state_raises():
    def stream(m, x):
        y = m.fc(x).relu() + m.total
        m.total.copy_(x.sum(0)) if x.size(0) > 1 else m.total.add_(x[0])
        return y

    with pytest.warns(UserWarning, match="another path"):
        fused, _ = fusescope.fuse(net(stream, total=torch.ones(8)), R(6, 8), dims="time", dynamic="time")
    with pytest.raises(fusescope.Error, match="time to be more than 1"):
        fused(R(1, 8))
