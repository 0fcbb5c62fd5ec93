"""`--device`: checks that torch has it, and puts the model and its inputs there."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from .. import _native, _torchscript
from .._errors import Error, describe_briefly
from .._native import WorkOrder
from .environments import advice

_T = TypeVar("_T")


def check(order: WorkOrder) -> None:
    """An accelerator becomes the current one, so that code which says "cuda" means it too."""
    try:
        device = torch.device(order.options.device)
    except RuntimeError as error:
        raise Error(describe_briefly(error), "Give --device one of those.", code="usage") from None
    if device.type in ("cpu", "meta"):
        return
    own = torch.accelerator.current_accelerator()
    if own is None or own.type != device.type or not torch.accelerator.is_available():
        why = "finds no such device" if own and own.type == device.type else f"is built for {own or 'the CPU alone'}"
        test = f"a = torch.accelerator; assert a.is_available() and a.current_accelerator().type == {device.type!r}"
        raise Error(
            f"The model is to run on {device}, and this Python's torch {torch.__version__} {why}.",
            "Use --device cpu or --device meta, or another torch. " + advice(order, test, f"has {device.type}"),
            code="options",
        )
    if (device.index or 0) >= (count := torch.accelerator.device_count()):
        raise Error(f"There is no {device}.", f"The last is {device.type}:{count - 1}.", code="options")
    if device.index is not None and count > 1:
        torch.accelerator.set_device_index(device.index)


def built(order: WorkOrder, build: Callable[[], _T]) -> _T:
    """A model for the meta device is built there, so that its weights never take memory."""
    if order.options.device != "meta" or order.options.weights or order.options.pretrained:
        return build()
    __import__("torch._dynamo")  # Meta kernels import it, and torch 2.8 cannot do so on the meta device.
    with torch.device("meta"):
        try:
            return build()
        except RuntimeError as error:
            if "meta" not in str(error).lower():
                raise
        with _NumbersOnCpu():
            return build()


class _NumbersOnCpu(torch.overrides.TorchFunctionMode):
    """Constructors work out widths and rates from ranges, as RegNet's does, and then read their values."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function in (torch.arange, torch.linspace, torch.logspace, torch.tensor) and kwargs.get("device") is None:
            kwargs["device"] = "cpu"
        elif any(isinstance(each, Tensor) and each.is_meta for each in pytree.tree_leaves((args, kwargs))):
            args, kwargs = pytree.tree_map_only(
                Tensor, lambda each: each if each.is_meta else each.to("meta"), (args, kwargs)
            )
        return function(*args, **kwargs)


def placed(order: WorkOrder, model: Any, inputs: _T) -> tuple[Any, _T]:
    """Unless a device was asked for, the model stays where its code put it, and the inputs that we made join it."""
    device = order.options.device
    if device != "cpu" or order.options.moves_to_cpu:
        model = _moved(model, device)
    elif order.inputs and isinstance(model, nn.Module):
        device = next((str(parameter.device) for parameter in model.parameters()), device)
    if device != "cpu" or order.options.moves_to_cpu:
        inputs = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(device), inputs)
    return model, inputs


def _moved(model: Any, device: str) -> Any:
    if not isinstance(model, nn.Module):
        return move_to_device_pass(model, device)
    modules: list[Any] = list(model.modules())
    if _torchscript.is_script(model):
        _native.redirect_devices(modules[0]._c, device)
        held = [
            (module, name, tensor)
            for module in modules
            for table in (module._parameters, module._buffers)
            for name, tensor in table.items()
            if tensor is not None
        ]
        copies = {id(tensor): tensor for *_, tensor in held}  # What is tied stays so.
        copies = {key: each.detach().to(device).requires_grad_(each.requires_grad) for key, each in copies.items()}
        for module, name, tensor in held:  # Its own to() cannot move tensors to meta.
            module._c.setattr(name, copies[id(tensor)])
        return model
    for module in modules:  # to() leaves behind the tensors that are plain attributes.
        vars(module).update(
            {name: value.to(device) for name, value in vars(module).items() if isinstance(value, Tensor)}
        )
    owners = [
        (module, name, id(tensor)) for module in modules for name, tensor in module.named_parameters(recurse=False)
    ]
    model.to(device)
    moved: dict[int, nn.Parameter] = {}
    for module, name, key in owners:  # On the way to meta, to() makes two of a tied weight.
        module._parameters[name] = moved.setdefault(key, module._parameters[name])
    return model
