"""torch.compile(model, backend="fusescope")."""

import copy
import gc
import json
import random
import subprocess
import sys
import threading
from pathlib import Path

import corpus
import pytest
import torch
from calls import R, applied, compiled, net
from support import error_of, run
from torch import nn
from torch.autograd import forward_ad
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional as F

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore:.*NaN", "ignore:attention")


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn, self.fc = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Linear(32, 4)
        nn.init.normal_(self.bn.running_mean)
        self.eval()

    def forward(self, x):
        return self.fc(F.adaptive_max_pool2d(self.bn(self.conv(x)).relu(), 2).view(-1, 32))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(8, 8) for _ in range(3))
        self.gain, self.eps = nn.Parameter(R(8)), 1e-6

    def forward(self, x, keep):
        batch, length, _ = x.shape
        x = x * (x.pow(2).mean(-1, keepdim=True) + self.eps).rsqrt() * self.gain
        q, k, v = (each(x).view(batch, length, 2, 4).transpose(1, 2) for each in (self.q, self.k, self.v))
        y = (q @ k.mT / 2).masked_fill(~keep[:, None, None], -1e9).softmax(-1) @ v
        return y.transpose(1, 2).reshape(batch, length, 8)


def padded(batch, length):
    return R(batch, length, 8), torch.rand(batch, length) < 0.6


@pytest.mark.parametrize("first", ["pass", "import fusescope", "import torch._dynamo; torch.compiler.list_backends()"])
def test_torch_finds_it_whatever_was_imported(first):
    source = f"""import torch
{first}
with torch.no_grad():
    torch.compile(lambda x: x * x.sigmoid(), backend="fusescope")(torch.ones(4))
import fusescope
print(fusescope.reports())"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True)
    assert done.stdout == "[<fusescope.GraphReport: 1 silu>]\n"


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_new_size_costs_no_new_search(dynamic):
    model = Block()
    fast = compiled(model, dynamic=dynamic)
    for size in [(2, 6), (3, 9)]:
        fast(*padded(*size))
    searched = len(applied())
    for size in [(2, 6), (5, 3), (4, 4), (2, 8), (7, 31)]:
        assert error_of(fast(*(args := padded(*size))), model(*args)) < 1e-5
    assert len(applied()) == searched <= 2
    for size in [(1, 5), (3, 1), (1, 1)]:
        assert error_of(fast(*(args := padded(*size))), model(*args)) < 1e-5
    assert all({"attention", "sibling-linear"} <= set(rules) for rules in applied()[:searched])


def test_a_convolution_takes_any_size_and_layout():
    model = Classifier()
    fast = compiled(model)
    for shape in [(2, 3, 8, 8), (3, 3, 9, 12), (1, 3, 16, 7), (4, 3, 8, 8)]:
        assert error_of(fast(x := R(shape)), model(x)) < 1e-5
    assert all(rules == ["conv-bn", "conv-act"] for rules in applied())


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict(Classifier().state_dict()),
        lambda model: model.load_state_dict(Classifier().state_dict(), assign=True),
        lambda model: model.conv.weight.data.mul_(2),
        lambda model: setattr(model.conv.weight, "data", R(8, 3, 3, 3)),
        lambda model: setattr(model.bn, "eps", 0.5),
        lambda model: model.train(),
    ],
)
def test_it_follows_the_model(change):
    model, x = Classifier(), R(2, 3, 8, 8)
    fast = compiled(model)
    before = fast(x)
    change(model)
    twin = copy.deepcopy(model)
    assert error_of(fast(x), twin(x)) < 1e-5 < error_of(before, twin(x))


def test_a_number_that_keeps_changing_is_followed():
    model, args = Block(), padded(2, 6)
    fast = compiled(model, dynamic=True)
    for model.eps in (1e-6, 0.5, 2.0, 7.0):
        assert error_of(fast(*args), model(*args)) < 1e-5
    assert "attention" in applied()[0]


def test_models_of_one_class_keep_their_own_weights():
    models, x = [Classifier() for _ in range(3)], R(2, 3, 8, 8)
    for model, fast in [(model, compiled(model)) for model in models] * 2:
        assert error_of(fast(x), model(x)) < 1e-5
    assert applied() == [["conv-bn", "conv-act"]]


def test_the_first_call_writes_and_draws_once():
    def body(m, x):
        return m.fc(x.add_(1)).relu() + m.count.add_(1) + torch.rand(8)

    model, x = net(body, count=torch.zeros(())), torch.zeros(4, 8)
    torch.manual_seed(1)
    result, after = compiled(model)(x), torch.rand(())
    torch.manual_seed(1)
    assert error_of(result, model.fc(torch.ones(4, 8)).relu() + 1 + torch.rand(8)) < 1e-6
    assert (after, model.count, x.unique()) == (torch.rand(()), 1, 1)
    assert applied() == [["linear-act"]]


def test_gradients_are_the_models_and_it_says_why_nothing_is_fused():
    model, x = Classifier(), R(2, 3, 8, 8)
    twin = copy.deepcopy(model)
    with torch.enable_grad():
        with pytest.warns(UserWarning, match="needs gradients"):
            compiled(model)(x).sum().backward()
        twin(x).sum().backward()
    torch.testing.assert_close([each.grad for each in model.parameters()], [each.grad for each in twin.parameters()])
    assert applied() == [[]]


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.enable_grad])
def test_a_frozen_model_is_fused_in_any_mode(mode):
    with mode():
        model, x = Classifier().requires_grad_(False), R(2, 3, 8, 8)
        fast = compiled(model)
        assert error_of(fast(x), model(x)) < 1e-5
        model.load_state_dict(Classifier().state_dict())
        assert error_of(fast(x), model(x)) < 1e-5
    assert applied() == [["conv-bn", "conv-act"]]


def test_autocast_keeps_its_dtypes():
    model, x = Classifier(), R(2, 3, 8, 8)
    with torch.autocast("cpu"), pytest.warns(UserWarning, match="autocast"):
        torch.testing.assert_close(compiled(model)(x), model(x))


def test_a_graph_with_vmap_runs_as_it_is():
    x = R(6, 3)
    with pytest.warns(UserWarning, match="uses vmap"):
        assert torch.equal(compiled(lambda x: torch.vmap(torch.sin)(x * 2).relu())(x), (x * 2).sin().relu())


def test_tangents_pass_through_a_graph_that_was_fused():
    model, x = Classifier(), R(2, 3, 8, 8)
    fast = compiled(model)
    fast(x)
    assert applied() == [["conv-bn", "conv-act"]]
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones_like(x))
        torch.testing.assert_close(*(forward_ad.unpack_dual(each(dual)).tangent for each in (fast, model)))


def test_a_first_call_under_functionalize():
    model, x = Classifier(), R(2, 3, 8, 8)
    torch.testing.assert_close(torch.func.functionalize(compiled(model))(x), model(x))


def test_a_weight_that_forward_gives_other_data():
    def halving(layer, x):
        result = nn.functional.gelu(layer(x))
        layer.weight.data = layer.weight.data * 0.5
        return result

    ours, x, fast = nn.Linear(4, 4), R(2, 4), compiled(halving)
    theirs = copy.deepcopy(ours)
    with pytest.warns(UserWarning, match="other data"):
        torch.testing.assert_close([fast(ours, x) for _ in range(3)], [halving(theirs, x) for _ in range(3)])


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_a_squeeze_may_change_a_rank():
    def selected(x, mask):
        return nn.functional.gelu(layer(x[mask].squeeze()))

    layer, x, fast = nn.Linear(8, 8), R(4, 3, 8), compiled(selected)
    masks = [torch.arange(4) < count for count in (2, 1)]
    with pytest.warns(UserWarning, match="squeezes"):
        torch.testing.assert_close([fast(x, each) for each in masks], [selected(x, each) for each in masks])


def test_a_graph_with_an_mkldnn_tensor_is_fused():
    model, x = Classifier(), R(2, 3, 8, 8)
    torch.testing.assert_close(compiled(lambda x: model(x.to_dense()))(x.to_mkldnn()), model(x))
    assert ["conv-bn", "conv-act"] in applied()


def test_a_first_call_that_raises_keeps_its_writes():
    count, fast = torch.zeros(1), compiled(lambda count, x, index: (count.add_(1), x[index])[1])
    with pytest.raises(IndexError):
        fast(count, R(2), torch.tensor([5]))
    assert count.item() == 1


def test_a_library_model_keeps_its_output_type_and_generates_with_a_cache():
    model, _, inputs = corpus.build("transformers:GPT2LMHeadModel", attn_implementation="eager")
    prompts = [inputs["input_ids"][:1, :length] for length in (5, 3)]
    options = {"max_new_tokens": 6, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    wanted = [model.generate(ids, **options).logits for ids in prompts]
    kind = type(model(**inputs))
    model.forward = compiled(model.forward)
    assert error_of([model.generate(ids, **options).logits for ids in prompts], wanted) < 1e-4
    assert type(model(**inputs)) is kind
    assert all({"gelu", "attention"} <= set(rules) for rules in applied() if rules)
    assert [report.skipped for report in fusescope.reports()] == [None] * len(applied())
    assert any(applied())


def test_its_reports_can_be_read_and_opened():
    compiled(Classifier(), options={"rules": ["conv-bn"], "reports": "out"})(R(2, 3, 8, 8))
    [report] = fusescope.reports()
    assert report.report["plan"]["verified"]["passed"]
    assert json.loads(Path("out/graph-1.json").read_text()) == report.report | {"skipped": None}
    found = json.loads(run("fuse", "out/graph-1.fsr", "--rules=conv-bn", "--json").stdout)["candidates"]
    assert [each["key"] for each in found] == [each["key"] for each in report.applied]
    layers = [node["name"] for node in report.recording.to_dict()["nodes"] if node["kind"] == "layer"]
    assert layers[1:] == ["conv", "bn", "fc"]


@pytest.mark.parametrize(("options", "said"), [({"rule": []}, "no option 'rule'"), ({"rules": ["gleu"]}, "gleu")])
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(Exception, match=said):
        compiled(Classifier(), options=options)(R(2, 3, 8, 8))


def test_what_the_model_raises_is_raised():
    fast = compiled(nn.Sequential(nn.Embedding(4, 8), nn.Linear(8, 8), nn.ReLU()))
    with pytest.raises(IndexError):
        fast(torch.tensor([9]))
    assert fast(torch.tensor([3])).shape == (1, 8)
    assert applied() == [["linear-act"]]


def test_each_rank_can_have_its_own_reports(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    compiled(Classifier(), options={"rules": ["conv-bn"], "reports": "out/{rank}"})(R(2, 3, 8, 8))
    assert sorted(map(str, Path("out").rglob("*"))) == ["out/3", "out/3/graph-1.fsr", "out/3/graph-1.json"]


@pytest.mark.parametrize("sign", [lambda x: (-1) ** x.size(0), lambda x: (-2.0) ** torch.arange(3.0)])
def test_a_negative_number_is_raised_to_a_power_as_python_does(sign):
    def model(x):
        return x * x.sigmoid() * sign(x)

    fused = compiled(model, dynamic=True)
    for x in (R(5, 3), R(4, 3), R(7, 3)):
        assert error_of(fused(x), model(x)) < 1e-6
    assert applied() == [["silu"]]


def test_the_first_call_leaves_other_threads_alone():
    total, draws = torch.zeros(()), []

    def serve():
        total.add_(model.one)
        draws.extend([random.getrandbits(62), torch.randint(2**62, ()).item()])

    @torch.library.custom_op("fusescope_test::meanwhile", mutates_args=())
    def meanwhile(x: torch.Tensor) -> torch.Tensor:
        (thread := threading.Thread(target=serve)).start()
        thread.join()
        return x.clone()

    meanwhile.register_fake(torch.empty_like)
    model = net(lambda m, x: meanwhile(m.fc(x).relu()) * m.one, one=torch.ones(()))
    assert error_of(compiled(model)(x := R(4, 8)), model(x)) < 1e-5
    assert applied() == [["linear-act"]]
    assert 2 * total.item() == len(draws) == len(set(draws))


def test_the_weights_that_were_folded_go_with_their_model():
    model = Classifier()
    weight = StorageWeakRef(model.conv.weight.untyped_storage())
    compiled(model)(R(2, 3, 8, 8))
    assert "conv-bn" in applied()[0]
    del model
    gc.collect()
    assert weight.expired()
