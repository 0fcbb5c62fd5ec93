"""Puts a model that runs on several ranks back after a pass, where restoring its attributes is not enough."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .._errors import Error
from .._native import run_unrecorded
from .._patching import wrapped
from .sharding import fsdp_package, has_ranks
from .snapshot import Snapshot


def wrappers_of(model: object) -> list[Any]:
    """The modules of DDP and FSDP in it. A bound method stands for its object."""
    root = getattr(model, "__self__", model)
    if not (has_ranks() and isinstance(root, nn.Module)):
        return []
    kinds = (fsdp.FSDPModule, fsdp.FullyShardedDataParallel) if (fsdp := fsdp_package()) else ()
    return [each for each in root.modules() if isinstance(each, (DistributedDataParallel, *kinds))]


@contextlib.contextmanager
def restored(model: object, *others: object, backward: bool) -> Iterator[None]:
    """A `Snapshot` of them all, for the length of a `with` block."""
    wrappers = wrappers_of(model)
    replicated = [each for each in wrappers if isinstance(each, DistributedDataParallel)]
    sharded = [each for each in wrappers if not isinstance(each, DistributedDataParallel)]
    flats = [each._handle.flat_param for each in sharded if getattr(each, "_handle", None) is not None]
    if backward:
        _check_between_steps(flats)
        _check_graph_is_known(replicated)
    _reshard(sharded)
    with Snapshot(model, *others, *flats, *map(vars, flats)):
        try:
            with contextlib.ExitStack() as unsynced:
                for each in () if backward else replicated:  # Or the next backward pass would reduce.
                    unsynced.enter_context(each.no_sync())
                for each in sharded if backward else ():
                    if isinstance(each, fsdp_package().FSDPModule):
                        each.zero_grad()  # FSDP adds to its shards' gradients by hand, unknown to autograd.
                yield
        finally:
            _reshard(sharded)


def rebuilding_hidden() -> contextlib.AbstractContextManager[None]:
    """DDP lays its buckets out anew as its second step begins. Seen, they would count as that step's activations."""
    if not has_ranks():
        return contextlib.nullcontext()
    return wrapped(torch._C._distributed_c10d.Reducer, "_rebuild_buckets", lambda rebuild, _: run_unrecorded(rebuild))


def _check_graph_is_known(replicated: list[Any]) -> None:
    """DDP's reducer cannot be put back. Undoing its writes alone makes it take every parameter for unused."""
    if any(each.static_graph and not each._static_graph_delay_allreduce_enqueued for each in replicated):
        raise Error(
            "With static_graph=True, DDP learns the model's graph in its first backward pass, which cannot be undone.",
            "Record after one step of your own, or watch that step with fusescope.Recorder.",
            code="options",
        )


def _check_between_steps(flats: list[Any]) -> None:
    """The first version of FSDP keeps one step's hooks and gradient where another backward pass would take them."""
    for flat in flats:
        is_unreduced = flat.grad is not None and flat.grad.size() != flat._sharded_size
        if is_unreduced or hasattr(flat, "_post_backward_hook_state"):
            raise Error(
                "FSDP is in the middle of a step, which another backward pass would spoil.",
                "Record after a backward pass outside no_sync(), or watch your own step with fusescope.Recorder.",
                code="options",
            )


def _reshard(modules: list[Any]) -> None:
    """A gathered parameter that the pass frees could not be put back, so none is gathered before it or after."""
    for module in modules:
        if isinstance(module, fsdp_package().FSDPModule):
            module.reshard()
        elif (handle := module._handle) and handle.uses_sharded_strategy and _is_gathered(handle):
            fsdp_package()._runtime_utils._reshard(module, handle, True)


def _is_gathered(handle: Any) -> bool:
    """After a forward pass it may use its shard again, and still hold the gathered copy."""
    return hasattr(handle.flat_param, "_full_param_padded") and not handle.needs_unshard()
