"""A training step as PyTorch itself measures it."""

import itertools
import weakref

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils import _pytree as pytree
from torch.utils.flop_counter import FlopCounterMode


def loss_of(result):
    if isinstance(result, dict) and result.get("loss") is not None:
        return result["loss"]
    return sum(each.sum() for each in pytree.tree_leaves(result) if torch.is_tensor(each) and each.requires_grad)


def step(model, args, kwargs=None):
    result = model(*args, **kwargs or {})
    loss_of(result).backward()


def gradients(model, args, kwargs=None):
    with torch.random.fork_rng():
        step(model, args, kwargs)
    found = {name: each.grad for name, each in model.named_parameters()}
    model.zero_grad()
    return found


def saved_bytes(model, args, kwargs=None):
    """Each storage once, without parameters and buffers, and without those of a branch that the model threw away."""
    saved = weakref.WeakValueDictionary()

    def pack(tensor):
        saved[id(packed)] = (packed := tensor.detach())
        return packed

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        _result = model(*args, **kwargs or {})
    storages = {each.untyped_storage()._cdata: each.untyped_storage().nbytes() for each in saved.values()}
    own = {each.untyped_storage()._cdata for each in (*model.parameters(), *model.buffers())}
    return sum(size for key, size in storages.items() if key not in own)


def allocated_peak(work):
    """The most that the allocator had handed out at once, by the profiler's events."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        work()
    events = sorted(
        (each for each in profiled.profiler.kineto_results.events() if each.name() == "[memory]"),
        key=lambda each: each.start_ns(),
    )
    return max(itertools.accumulate(each.nbytes() for each in events))


def step_peak(model, args, kwargs=None):
    """With the inputs, as `peak_bytes` has it."""
    peak = allocated_peak(lambda: step(model, args, kwargs))
    model.zero_grad()
    return peak + sum(each.nbytes for each in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(each))


def flops(model, args, kwargs=None):
    with FlopCounterMode(display=False) as counter:
        step(model, args, kwargs)
    model.zero_grad()
    return counter.get_total_flops()
