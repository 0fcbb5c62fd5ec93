"""What each rank of test_distributed.py runs."""

import contextlib
import functools
import json
import os
import runpy
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import fusescope

allocated_peak = runpy.run_path(str(Path(__file__).parents[1] / "training/reference.py"))["allocated_peak"]
distributed.init_process_group("gloo")
torch.manual_seed(0)
x = torch.randn(4, 8)

replicated = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)))
with fusescope.Recorder(replicated) as recorder:
    distributed.all_reduce(total := replicated(x).detach().sum())
    total.sqrt()
recorder.recording.save("ddp{rank}.fsr")

with fusescope.Recorder(replicated, backward=True) as recorder:
    replicated(x).square().sum().backward()
recorder.recording.save("step{rank}.fsr")

mesh = init_device_mesh("cpu", (2,))
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8), nn.Tanh())
parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
fusescope.record(model, x).save("parallel{rank}.fsr")
fusescope.record(model, x, backward=True).save("parallel_step{rank}.fsr")

sharded, whole = distribute_tensor(x, mesh, [Shard(1)]), distribute_tensor(x, mesh, [Replicate()])
fusescope.record(lambda a, b: a.softmax(1) + b, (sharded, whole)).save("implicit{rank}.fsr")
columns, rows = distribute_tensor(x.t(), mesh, [Shard(1)]), distribute_tensor(x.t(), mesh, [Shard(0)])
fusescope.record(torch.mm, (sharded, rows)).save("aligned{rank}.fsr")
fusescope.record(torch.mm, (whole, rows)).save("cut{rank}.fsr")
fusescope.record(torch.mm, (sharded, columns)).save("moved{rank}.fsr")


def late(x):
    """The second rank comes late to each collective, so the first rank's calls return before their results are in."""
    results = []
    for collective in (summed, gathered, lambda y: functional.all_reduce(y, "sum", distributed.group.WORLD)):
        time.sleep(0.2 * distributed.get_rank())
        results.append(collective(x.clone()).view(-1).neg())
    return results


def summed(x):
    distributed.all_reduce(x)
    return x


def gathered(x):
    distributed.all_gather(parts := [torch.full_like(x, torch.nan) for _ in range(2)], x)
    return parts[1].neg()


fusescope.record(late, torch.full((4,), distributed.get_rank() + 1.0), stats=True).save("late{rank}.fsr")
broken = torch.full((4,), torch.nan if distributed.get_rank() else 1.0)
fusescope.record(lambda y: summed(y.clone()).view(2, 2).div_(2), broken, stats=True).save("nan{rank}.fsr")


def early(x):
    time.sleep(0.2 * distributed.get_rank())
    work = distributed.all_reduce(y := x.clone(), async_op=True)
    zeros = torch.zeros_like(y) + y.new_zeros(1) + torch.zeros(1).double().type_as(y)
    work.wait()
    return y + zeros


fusescope.record(early, torch.full((4,), distributed.get_rank() + 1.0), stats=True).save("early{rank}.fsr")

for shares in (False, True):
    linear = nn.parallel.DistributedDataParallel(nn.Linear(8, 2, bias=False), gradient_as_bucket_view=shares)
    for _ in range(3):
        linear.zero_grad()
        with fusescope.Recorder(linear, backward=True, stats=True) as recorder:
            linear(torch.full((1, 8), distributed.get_rank() + 1.0)).sum().backward()
            linear.zero_grad()
    recorder.recording.save(f"mean{shares}{{rank}}.fsr")


class Either(nn.ModuleList):
    def forward(self, x):
        return self[distributed.get_rank()](x)


either = nn.parallel.DistributedDataParallel(
    Either(nn.Linear(8, 2, bias=False) for _ in range(2)), find_unused_parameters=True
)
with fusescope.Recorder(either, backward=True, stats=True) as recorder:
    either(torch.ones(1, 8)).sum().backward()
recorder.recording.save("either{rank}.fsr")


def perceptron():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 8))


def second_version():
    model = perceptron()
    fully_shard(model[2], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def first_version(**options):
    policy = ModuleWrapPolicy({nn.Linear})
    return FullyShardedDataParallel(perceptron(), device_id=torch.device("cpu"), auto_wrap_policy=policy, **options)


def train(model, optimizer):
    (loss := model(x).square().sum()).backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def losses(build, between):
    optimizer = torch.optim.Adam((model := build()).parameters())
    return [(between(model), train(model, optimizer))[1] for _ in range(3)]


def interrupted(model):
    """The gradients with and without a recording between the two passes, which may be refused."""
    found = []
    for records in (False, True):
        model.zero_grad()
        loss = model(x).square().sum()
        with contextlib.suppress(fusescope.Error):
            if records:
                fusescope.record(model, x, backward=True)
        loss.backward()
        grads = [each.grad for each in model.parameters() if each.grad is not None]
        found.append([getattr(each, "_local_tensor", each).sum().item() for each in grads])
    return found


def static(between):
    """Each rank has data of its own. Returns each step's gradients, and in which steps `between` was refused."""
    model, gradients, refused = nn.parallel.DistributedDataParallel(perceptron(), static_graph=True), [], []
    for step in range(3):
        try:
            between(model)
        except fusescope.Error:
            refused.append(step)
        model(x + distributed.get_rank()).square().sum().backward()
        gradients.append([each.grad.sum().item() for each in model.parameters()])
    return gradients, refused


def unsynced(between):
    between(model := nn.parallel.DistributedDataParallel(perceptron()))
    with model.no_sync():
        model(x + distributed.get_rank()).sum().backward()
    return [each.grad.sum().item() for each in model.parameters()]


def before_the_update(between):
    model = FullyShardedDataParallel(perceptron(), device_id=torch.device("cpu"))
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.register_step_pre_hook(lambda *_: between(model) and None)
    return [train(model, optimizer) for _ in range(3)]


fusescope.record(nn.parallel.DistributedDataParallel(perceptron()), x, backward=True, repeat=2).save("warm{rank}.fsr")
BETWEEN = (lambda _: None, lambda m: fusescope.record(m, x))
facts = {
    "unsynced": [unsynced(each) for each in BETWEEN],
    "before the update": [before_the_update(each) for each in BETWEEN],
    "static": [static(each) for each in (lambda _: None, lambda m: fusescope.record(m, x, backward=True))],
}
VERSIONS = {"fsdp2": second_version, "fsdp1": first_version, "fsdp1_own": lambda: first_version(use_orig_params=True)}
for name, build in VERSIONS.items():
    optimizer = torch.optim.Adam((model := build()).parameters())
    for step in range(9):
        with fusescope.Recorder(model, backward=True, stats=True) as recorder:
            train(model, optimizer)
        recorder.recording.save(f"{name}_step{step}_{{rank}}.fsr")
    fusescope.record(build(), x).save(f"{name}_forward_{{rank}}.fsr")
    fusescope.record(lambda y, inner=build(): inner(y), x).save(f"{name}_function_{{rank}}.fsr")  # noqa: B008
    facts[name] = {
        "peaks": [allocated_peak(functools.partial(train, model, optimizer)) for _ in range(8)],
        "plain": losses(build, lambda _: None),
        "forward": losses(build, lambda each: fusescope.record(each, x)),
        "backward": losses(build, lambda each: fusescope.record(each, x, backward=True)),
        "after a call": losses(build, lambda each: (each(x), fusescope.record(each, x))),
        "both": losses(build, lambda each: (fusescope.record(each, x), fusescope.record(each, x, backward=True))),
        "function": losses(build, lambda each: fusescope.record(lambda y: each(y), x, backward=True)),
        "within a step": interrupted(build()),
    }


def step_of(model, optimizer):
    with fusescope.Recorder(model, backward=True) as recorder:
        train(model, optimizer)
    return recorder.recording


replicated = nn.parallel.DistributedDataParallel(perceptron())
optimizer = ZeroRedundancyOptimizer(replicated.parameters(), torch.optim.Adam)
for step in range(3):
    step_of(replicated, optimizer).save(f"zero{step}_{{rank}}.fsr")


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def blocks(wrap=lambda block: block):
    torch.manual_seed(0)
    model = nn.Sequential(*(wrap(Residual(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8))) for _ in range(3)))
    for each in (*model, model):
        fully_shard(each, mesh=mesh)
    return model


many = torch.randn(509, 8)
fusescope.record(blocks(), many, backward=True).save("blocks{rank}.fsr")
fusescope.record(blocks(checkpoint_wrapper), many, backward=True).save("checkpointed{rank}.fsr")
(model := blocks())(many).sum().backward()
gradients = [each.grad.to_local().clone() for each in model.parameters()]
fusescope.record(model, many, backward=True).save("after_a_step{rank}.fsr")
torch.testing.assert_close([each.grad.to_local() for each in model.parameters()], gradients, rtol=0, atol=0)

block = Residual(nn.Linear(8, 16), nn.Linear(16, 8))
parallelize_module(block, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})
fusescope.record(block, x).save("residual{rank}.fsr")

split = parallelize_module(perceptron(), mesh, {"2": ColwiseParallel(), "4": RowwiseParallel()})
for name, model in {"fsdp2": second_version(), "parallel": split}.items():
    with torch.no_grad():
        model[4].weight.mul_(2)
        facts[f"compared with {name}"] = fusescope.compare(perceptron(), model, x)["first_divergence"]
Path(f"facts{distributed.get_rank()}.json").write_text(json.dumps(facts))
# A gloo thread may still be dropping its last tensor, which needs the interpreter. If that is shutting down by
# then, the process aborts, with or without fusescope. So leave without shutting it down.
distributed.barrier()
os._exit(0)
