"""Each backward op is tied to its forward op, and recording a step changes nothing."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import reference
import torch
from support import CASES, Body, Graph, run
from torch import nn
from torch.utils.checkpoint import checkpoint

import fusescope

GPT = runpy.run_path(str(CASES / "gpt.py"))


def step_of(model, *args, **options):
    return Graph.of(fusescope.record(model, args, backward=True, **options))


def in_phase(graph, phase):
    return [op for op in graph.ops if op["phase"] == phase]


def ties(graph, phase="backward"):
    """Each op's name, with that of its forward op and its layer."""
    found = []
    for op in in_phase(graph, phase):
        forward = graph.nodes[op["forward_op"]]
        assert (forward["phase"], forward["parent"], forward["source"]) == ("forward", op["parent"], op["source"])
        found.append(
            (
                op["name"].removeprefix("aten::"),
                forward["name"].removeprefix("aten::"),
                graph.nodes[op["parent"]]["name"],
            )
        )
    return found


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8), nn.GELU())


def test_backward_ops_have_their_forward_ops_layer_and_line():
    found = ties(step_of(mlp(), torch.randn(4, 8)))
    assert [each for each in found if each[0] in ("mm", "tanh_backward", "gelu_backward")] == [
        ("gelu_backward", "gelu", "3"),
        ("mm", "linear", "2"),
        ("mm", "linear", "2"),
        ("tanh_backward", "tanh", "1"),
        ("mm", "linear", "0"),
    ]


def test_a_custom_function_is_tied_to_its_first_op():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.pow(3)

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0].square() * 3

    model = nn.Sequential(nn.Linear(4, 4), Body(lambda _, x: Cube.apply(x.sin()).exp()))
    assert ("square", "pow", "1") in ties(step_of(model, torch.randn(2, 4)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_recomputed_ops_and_their_backward_ops_are_tied_to_the_first_run(reentrant):
    def body(m, x):
        for block in m.blocks:
            x = checkpoint(lambda x, block=block: block(x) * torch.ones(8).sigmoid(), x, use_reentrant=reentrant)
        return x

    graph = step_of(Body(body, blocks=nn.ModuleList([mlp(), mlp()])), torch.randn(4, 8, requires_grad=True))
    again = [each for each in ties(graph, "recompute") if each[0] != "detach"]
    assert all(name == forward for name, forward, _ in again)
    assert [layer for name, _, layer in again if name == "linear"] == [
        "blocks.1.0",
        "blocks.1.2",
        "blocks.0.0",
        "blocks.0.2",
    ]
    assert [op["forward_op"] for op in in_phase(graph, "recompute") if op["name"] == "aten::ones"] == [
        graph.op("ones", 1)["id"],
        graph.op("ones", 0)["id"],
    ]
    assert [layer for name, _, layer in ties(graph) if name == "tanh_backward"] == ["blocks.1.1", "blocks.0.1"]
    assert len(graph.layers) == 11
    assert not any(op["failed"] for op in graph.ops)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("block", [nn.TransformerEncoderLayer(8, 2, 16), mlp()[0:3]], ids=["transformer", "sequential"])
def test_a_checkpointed_layer_of_torchs_own_is_tied_to_its_first_run(block, reentrant):
    model = Body(lambda m, x: checkpoint(m.block, x, use_reentrant=reentrant).square(), block=block)
    x = torch.randn(5, next(block.parameters()).shape[1], requires_grad=True)
    rows = fusescope.record(model, x, backward=True).summary(depth="all")["layers"]
    layers = dict(model.named_modules())
    for row in (row for row in rows if not list(layers[row["name"]].children())):
        layer = layers[row["name"]]
        assert row["parameters"] == sum(each.numel() for each in layer.parameters())
        assert row["flops"] in (
            [2 * 5 * layer.weight.numel() * runs for runs in (3, 4)] if row["type"] == "Linear" else [0]
        )


def test_autocasts_casts_belong_to_the_op_that_needed_them():
    model = mlp()
    with torch.autocast("cpu", torch.bfloat16):
        found = ties(step_of(model, torch.randn(4, 8)))
    assert {(forward, layer) for name, forward, layer in found if name == "to"} == {("linear", "0"), ("linear", "2")}


def test_a_recorder_keeps_accumulation_clipping_and_the_step():
    def train(model, optimizer):
        for x in inputs:
            model(x).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    inputs, (model, twin) = torch.randn(2, 4, 8).unbind(), (mlp(), mlp())
    twin.load_state_dict(model.state_dict())
    train(twin, torch.optim.Adam(twin.parameters()))
    with fusescope.Recorder(model, backward=True) as recorder:
        train(model, torch.optim.Adam(model.parameters()))
    assert all(torch.equal(a, b) for a, b in zip(model.parameters(), twin.parameters(), strict=True))

    graph = Graph.of(recorder.recording)
    added = [
        graph.nodes[graph.nodes[op["forward_op"]]["parent"]]
        for op in in_phase(graph, "backward")
        if op["name"] == "aten::add_"
    ]
    assert [(layer["name"], layer["call"]) for layer in added] == [("2", 1), ("2", 1), ("0", 1), ("0", 1)]
    assert {
        op["phase"]
        for op in graph.ops
        if op["name"] in ("aten::addcdiv_", "aten::lerp_", "aten::_foreach_mul_", "aten::_foreach_norm")
    } == {"optimizer"}
    weights = sum(each.nbytes for each in model.parameters())
    last = graph.ops[-1]["live_by_use"]
    assert (last["parameters"], last["gradients"], last["saved_activations"]) == (
        weights,
        weights,
        2 * inputs[0].nbytes,
    )
    assert last["optimizer_state"] == 2 * weights + 4 * 4  # Two moments, and a count of steps for each parameter.
    for phase in ("forward", "backward", "both"):
        assert "tanh" in recorder.recording.to_svg("all", phase=phase)


def test_gradients_are_the_unrecorded_ones_and_are_put_back():
    model, x = nn.Sequential(mlp(), nn.BatchNorm1d(8), nn.Dropout()), torch.randn(4, 8, requires_grad=True)
    expected, seen = reference.gradients(model, (x.detach(),)), {}
    for name, each in model.named_parameters():
        each.register_hook(lambda gradient, name=name: seen.update({name: gradient.clone()}))
    model[1].bias.grad = earlier = torch.ones(8)
    step_of(model, x)
    assert all(torch.equal(seen[name], gradient) for name, gradient in expected.items())
    assert [name for name, each in model.named_parameters() if each.grad is not None] == ["1.bias"]
    assert (model[1].bias.grad is earlier, earlier.tolist(), x.grad) == (True, [1] * 8, None)


def test_the_loss_is_used_if_there_is_one_and_parameters_without_a_gradient_are_listed():
    model = Body(
        lambda m, x: {"loss": m.used(x).sum(), "other": m.aside(x)},
        used=nn.Linear(3, 1, bias=False),
        aside=nn.Linear(3, 1, bias=False),
        idle=nn.Linear(1, 1, bias=False),
    )
    recording = fusescope.record(model, torch.tensor([[3.0, 0, 4]]), backward=True, stats=True)
    found = {each["parameter"]: (each["exists"], each["norm"]) for each in recording.summary()["gradients"]}
    assert found == {"used.weight": (True, 5), "aside.weight": (False, None), "idle.weight": (False, None)}
    assert "aside.weight, idle.weight" in recording.table()
    picture = recording.to_svg(color_by="gradient")
    assert ("gradient 5" in picture, "no gradient" in picture) == (True, True)


def test_a_nan_gradient_is_blamed_on_the_forward_op():
    done = run("summary", f"{CASES}/gpt.py:nan_gradient", "--backward", "--stats")
    line = (
        Path(CASES / "gpt.py")
        .read_text()
        .splitlines()
        .index("        return x / (x.pow(2).sum(-1, keepdim=True).sqrt() + 1e-6)")
        + 1
    )
    assert f"the backward of sqrt at gpt.py:{line} in layer 3" in done.stdout
    run("export", f"{CASES}/gpt.py:nan_gradient", "--backward", "--stats", "-o", "net.svg")
    assert "its backward makes the first NaN" in Path("net.svg").read_text()


@pytest.mark.parametrize(
    "function",
    [
        lambda h: h.topk(2)[0],
        lambda h: h.max(1)[0],
        lambda h: h.cummax(1)[0],
        lambda h: torch.complex(h, h).abs(),
        lambda h: torch.special.logsumexp(torch.special.softmax(h, 1) + torch.special.log_softmax(h, 1), 1),
        lambda h: (h / 2).atanh().asinh() + (h + 2).acosh(),
        lambda h: torch.logaddexp(h.sinc(), h.hypot(h + 1)),
        lambda h: h.erfinv() + (h + 1).lgamma() + (h + 1).digamma(),
        lambda h: torch.special.log_ndtr(h) + torch.special.i0e(h) + torch.special.expm1(h),
        lambda h: torch.special.gammainc(h.detach() + 1, h) + torch.special.zeta(h.detach() + 2, h),
        lambda h: torch.linalg.norm(h, dim=-1) + torch.dist(h, h / 2) + h.nanmedian(),
        lambda h: torch.linalg.cross(h[..., :3], h[..., 1:]).ravel(),
        lambda h: torch.fft.fftshift(h)[0][tuple(torch.tril_indices(4, 4))],
        lambda h: torch.trapezoid(h.renorm(2, 0, 1).msort()),
        lambda h: nn.functional.fractional_max_pool2d(h, 2, output_size=2),
        lambda h: h.slice_scatter(h[:1], end=1),
        lambda h: nn.functional.pad(h, (1, 1), "reflect"),
        lambda h: nn.functional.prelu(h, h[0, 0, :1]),
        lambda h: nn.functional.grid_sample(h[None], h[None, ..., :2], align_corners=False),
        lambda h: nn.functional.embedding_bag(torch.zeros(2, 2).long(), h[0]),
        lambda h: torch._weight_norm(h, h[:, :1, :1]),
    ],
)
def test_an_op_without_a_product_has_no_flops_in_either_pass(function):
    total = fusescope.record(function, torch.rand(2, 4, 4, requires_grad=True), backward=True).summary()
    assert (total["total"]["flops"], total["unknown_ops"]) == (0, {})


@pytest.mark.parametrize(
    "name", ["Normal", "Beta", "Gamma", "Dirichlet", "Categorical", "Poisson", "Binomial", "StudentT"]
)
def test_drawing_from_a_distribution_has_no_flops(name):
    def score(h):
        parameters = {"Binomial": (5, h), "Normal": (h, h), "Beta": (h, h), "Gamma": (h, h)}.get(name, (h,))
        made = getattr(torch.distributions, name)(*parameters)
        return made.log_prob(made.rsample() if made.has_rsample else made.sample())

    total = fusescope.record(score, torch.full((2, 4), 0.9, requires_grad=True), backward=True).summary()
    assert (total["total"]["flops"], total["unknown_ops"]) == (0, {})


def test_what_was_not_measured_is_said_to_be_unchecked():
    model = f"{CASES}/gpt.py:nan_gradient"
    assert "Record with --stats to check them" in run("summary", model, "--backward").stdout
    assert "not checked" not in run("summary", model, "--backward", "--stats").stdout
    assert "--backward --stats" in run("export", model, "--backward", "--color-by", "gradient", "-o", "a.svg").stderr
    assert "--train" in run("export", model, "--eval", "--color-by", "saved", "-o", "a.svg").stderr
    assert not run("export", model, "--backward", "--color-by", "saved", "-o", "a.svg").stderr


def test_the_forward_picture_and_the_fusions_are_those_of_the_model_alone():
    model, args = GPT["GPT"](GPT["Config"](16, 32, 3, 2, 8)), (torch.zeros(2, 16, dtype=torch.long),)
    plain, step = fusescope.record(model, args), fusescope.record(model, args, backward=True)
    assert step.to_dot() == plain.to_dot()
    assert [each["key"] for each in step.fusions()["candidates"]] == [
        each["key"] for each in plain.fusions()["candidates"]
    ]
    assert "×3" in step.to_svg(phase="backward")


@pytest.mark.parametrize("checkpoints", [False, True])
def test_identical_layers_of_a_step_share_a_row(checkpoints):
    def chain(model, x):
        for block in model.blocks:
            x = checkpoint(block, x, use_reentrant=False) if checkpoints else block(x)
        return x

    blocks = nn.ModuleList(nn.Sequential(nn.Linear(5, 5), nn.Tanh()) for _ in range(3))
    table = fusescope.record(Body(chain, blocks=blocks), torch.randn(2, 5, requires_grad=True), backward=True).table()
    (row,) = (line.split() for line in table.splitlines() if "(Sequential)" in line)
    assert row[:5] == ["blocks.0–2", "(Sequential)", "×3", "2×5", "90"]
    assert row[5] == ("1.2K" if checkpoints else "900")  # A block runs four products of 100 FLOPs, or three.


def test_checkpointed_layers_do_not_share_a_row_with_plain_ones():
    def chain(model, x):
        for index, block in enumerate(model.blocks):
            x = checkpoint(block, x, use_reentrant=False) if index < 2 else block(x)
        return x

    blocks = nn.ModuleList(nn.Sequential(nn.Linear(5, 5), nn.Tanh()) for _ in range(5))
    table = fusescope.record(Body(chain, blocks=blocks), torch.randn(2, 5, requires_grad=True), backward=True).table()
    rows = [line.split() for line in table.splitlines() if "(Sequential)" in line]
    assert [(row[0], row[5]) for row in rows] == [("blocks.0–1", "800"), ("blocks.2–4", "900")]


def test_a_model_with_nothing_to_train_is_refused():
    with pytest.raises(fusescope.Error, match="No output requires a gradient"):
        fusescope.record(nn.ReLU(), torch.ones(1), backward=True)


def test_the_cpp_worker_records_a_backward_pass():
    found = json.loads(run("summary", "example:resnet", "--backward", "--json").stdout)
    # Every convolution but the first has two gradients to work out.
    stem = 2 * 64 * 112 * 112 * 3 * 7 * 7
    assert found["phases"]["backward"]["flops"] == 2 * found["phases"]["forward"]["flops"] - stem


@pytest.mark.parametrize("is_tied", [False, True])
def test_the_callers_own_graph_is_left_whole(is_tied):
    encoder = nn.Linear(8, 8)
    head, hidden = encoder if is_tied else nn.Linear(8, 2), encoder(torch.randn(4, 8)).sin()
    assert is_tied or "cos" not in step_of(head, hidden).op_names
    step_of(head, hidden)
    assert encoder.weight.grad is None
    head(hidden).sum().backward()
    assert encoder.weight.grad is not None


@pytest.mark.parametrize("options", [{}, {"bias": False, "num_layers": 2, "bidirectional": True, "batch_first": True}])
def test_an_lstms_backward_pass_has_twice_the_flops_of_its_forward_pass(options):
    model = nn.LSTM(6, 4, **options)
    forward = 2 * 5 * 3 * sum(each.numel() for each in model.parameters() if each.dim() == 2)
    phases = fusescope.record(model, torch.randn(5, 3, 6), backward=True).summary()["phases"]
    assert (phases["forward"]["flops"], phases["backward"]["flops"]) == (forward, 2 * forward)


def test_the_first_gradient_belongs_to_the_backward_of_the_loss():
    with fusescope.Recorder(model := nn.Linear(2, 1), backward=True) as recorder:
        result = model(torch.ones(1, 2))
        torch.dist(result, torch.ones_like(result)).backward()
    graph = Graph.of(recorder.recording)
    label, seed = graph.op("ones_like"), graph.op("ones_like", 1)
    assert (label["phase"], seed["phase"], seed["forward_op"]) == ("forward", "backward", graph.op("dist")["id"])


def test_what_a_hook_has_another_thread_do_with_a_gradient_is_in_the_backward_pass():
    def hook(gradient):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(torch.tanh, gradient).result()

    (model := nn.Linear(2, 2)).weight.register_hook(hook)
    assert Graph.of(fusescope.record(model, torch.ones(1, 2), backward=True)).op("tanh")["phase"] == "backward"


def test_a_step_on_another_thread_has_the_phases_that_it_has_on_this_one():
    def step():
        model.zero_grad()
        model(torch.ones(3, 2)).square().sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)

    model, phases = nn.Linear(2, 2), []
    for start in (lambda _: step(), lambda pool: pool.submit(step).result()):
        with ThreadPoolExecutor(1) as pool, fusescope.Recorder(model, backward=True) as recorder:
            start(pool)
        phases.append(
            [(op["name"], op["phase"]) for op in Graph.of(recorder.recording).ops if op["phase"] != "forward"]
        )
    assert phases[0] == phases[1]
    assert phases[0][-1][1] == "optimizer"


class Noisy:
    """Wraps an optimizer, and is none of torch's."""

    def __init__(self, inner):
        self.inner, self.param_groups = [inner], inner.param_groups

    def step(self, closure=None):
        torch.randn(2).cos()
        self.inner[0].step(closure)
        torch.randn(2).sin()


def test_all_that_a_wrapper_does_in_its_step_is_the_optimizers_and_a_closure_is_not():
    optimizer = Noisy(torch.optim.SGD((model := nn.Linear(2, 2)).parameters()))
    with fusescope.Recorder(model, backward=True) as recorder:
        optimizer.step(lambda: model(torch.ones(3, 2).exp()).sum().backward())
        model(torch.ones(3, 2)).sum().backward()
        optimizer.step()
        torch.ones(2).tan()
    graph = Graph.of(recorder.recording)
    assert [graph.op(name, 1)["phase"] for name in ("cos", "sin")] == ["optimizer"] * 2
    assert [graph.op(name)["phase"] for name in ("exp", "tan")] == ["forward"] * 2


def test_a_trainer_whose_step_runs_the_model_is_no_optimizer():
    class Trainer:
        param_groups = property(lambda _: pytest.fail("The recorder ran a property."))

        def step(self, x):
            (model(x.exp()) - x.tan()).sum().backward()
            optimizer.step()

    optimizer = torch.optim.SGD((model := nn.Linear(2, 2)).parameters())
    with fusescope.Recorder(model, backward=True) as recorder:
        for _ in range(2):
            Trainer().step(torch.ones(3, 2))
    graph = Graph.of(recorder.recording)
    assert {graph.op(name, call)["phase"] for name in ("exp", "tan", "sub") for call in (0, 1)} == {"forward"}


class Trained(nn.Sequential):
    def forward(self, batch):
        return super().forward(batch["x"])

    def training_step(self, batch):
        return nn.functional.cross_entropy(self(batch).tanh(), batch["y"])


@pytest.mark.filterwarnings("error")
def test_a_loss_in_a_method_is_drawn_to_its_end_and_its_labels_get_no_warning():
    with fusescope.Recorder(model := Trained(nn.Linear(2, 3)), backward=True) as recorder:
        model.training_step({"x": torch.ones(4, 2), "y": torch.zeros(4, dtype=torch.long)}).backward()
    svg = recorder.recording.to_svg("all")
    assert (">loss<" in svg, ">unused<" in svg) == (True, False)


class Squares(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.square().sum()

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient * context.saved_tensors[0]


@pytest.mark.parametrize("loss", [lambda y: y.sum().float(), Squares.apply])
def test_a_loss_is_drawn_whichever_op_made_it(loss):
    with fusescope.Recorder(model := nn.Linear(2, 3), backward=True) as recorder:
        loss(model(torch.ones(4, 2))).backward()
    assert recorder.recording.to_svg("all").count(">loss<") == 1


def test_a_loss_that_the_loop_scales_is_told_from_the_models():
    model = Body(lambda m, x: {"loss": m.fc(x).sum()}, fc=nn.Linear(2, 3))
    with fusescope.Recorder(model, backward=True) as recorder:
        (model(torch.ones(4, 2))["loss"] / 2).backward()
    svg = recorder.recording.to_svg("all")
    assert (svg.count(">loss<"), svg.count(">final loss<")) == (1, 1)


@pytest.mark.filterwarnings("error")
def test_a_target_of_a_hooked_feature_gets_no_warning():
    model, target, features = nn.Sequential(nn.Linear(2, 3), nn.Tanh()), torch.ones(4, 3).half(), []
    model[0].register_forward_hook(lambda _module, _args, result: features.append(result))
    with fusescope.Recorder(model, backward=True) as recorder:
        wanted = target.float()
        model(torch.ones(4, 2))
        nn.functional.mse_loss(features[0], wanted).backward()
    assert Graph.of(recorder.recording).op("linear")["phase"] == "forward"


@pytest.mark.filterwarnings("error")
def test_a_loop_that_calls_only_methods_is_not_said_to_return_nothing():
    with fusescope.Recorder(model := nn.Linear(2, 3), backward=True) as recorder:
        model.forward(torch.ones(4, 2)).sum().backward()
    assert Graph.of(recorder.recording).op("linear")["phase"] == "forward"


def test_a_call_has_one_number_in_both_directions():
    with fusescope.Recorder(
        model := nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.Tanh())), backward=True
    ) as recorder:
        torch.no_grad()(model)(torch.ones(5, 2))
        for rows in (7, 11):
            model(torch.ones(rows, 2)).sum().backward()
    for call, rows in ((1, "7×3"), (2, "11×3")):
        assert rows in recorder.recording.to_svg(layer="0", call=call, phase="backward")
    with pytest.raises(fusescope.Error, match="backward pass does not go through call 0"):
        recorder.recording.to_svg(layer="0", phase="backward")
    assert "Backward" in recorder.recording.to_html()


def test_each_of_two_losses_is_drawn():
    with fusescope.Recorder(model := nn.Linear(2, 3), backward=True) as recorder:
        for loss in [model(torch.ones(rows, 2)).sum().float() for rows in (4, 5)]:
            loss.backward()
    assert recorder.recording.to_svg("all").count(">loss<") == 2
