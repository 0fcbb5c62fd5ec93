"""Tells the recorder when an optimizer steps, and which tensors are its parameters, gradients and state."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils import _pytree as pytree

from .._native import Session, Use
from .._patching import wrapped


@contextlib.contextmanager
def steps_told(session: Session) -> Iterator[None]:
    def before(optimizer: Optimizer, *_: object) -> None:
        for parameter in _parameters_of(optimizer):
            session.set_use(parameter, Use.PARAMETER)
            session.note_gradient(parameter, False)
        _tell_state(session, optimizer)
        session.set_stepping(True)

    def after(optimizer: Optimizer, *_: object) -> None:
        if getattr(optimizer, "grad_scale", None) is not None:  # A fused one unscales the gradients itself.
            measure_again(optimizer)
        session.set_stepping(False)
        _tell_state(session, optimizer)

    def unscale(call: Callable[[], None], _scaler: object, optimizer: Optimizer) -> None:
        call()
        measure_again(optimizer)

    def measure_again(optimizer: Optimizer) -> None:
        for parameter in _parameters_of(optimizer):
            session.note_gradient(parameter, True)

    with (
        register_optimizer_step_pre_hook(before),
        register_optimizer_step_post_hook(after),
        wrapped(torch.amp.GradScaler, "unscale_", unscale),
    ):
        yield


def _parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _tell_state(session: Session, optimizer: Optimizer) -> None:
    for leaf in pytree.tree_leaves(list(optimizer.state.values())):
        if isinstance(leaf, Tensor):
            session.set_use(leaf, Use.OPTIMIZER_STATE)
