"""What each rank of test_distributed.py runs."""

import os

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import fusescope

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

sharded, whole = distribute_tensor(x, mesh, [Shard(1)]), distribute_tensor(x, mesh, [Replicate()])
fusescope.record(lambda a, b: a.softmax(1) + b, (sharded, whole)).save("implicit{rank}.fsr")
# A gloo thread may still be dropping its last tensor, which needs the interpreter. If that is shutting down by
# then, the process aborts, with or without fusescope. So leave without shutting it down.
distributed.barrier()
os._exit(0)
