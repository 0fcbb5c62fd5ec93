"""From a work order to a model with its inputs. A new kind of source is a row of `_LOADERS`."""

import random
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from .._capture.watch import is_internal
from .._errors import Error, describe_exception
from .._native import WorkOrder
from . import code, files, libraries
from .inputs import make_inputs
from .loaded import Loaded
from .weights import load_weights

_LOADERS: dict[str, Callable[[WorkOrder], Loaded]] = {
    "script": code.from_script,
    "import": code.from_import,
    "export": files.exported,
    "pickle": files.pickled,
    "torchscript": files.torchscript,
    "torchvision": libraries.torchvision,
    "timm": libraries.timm,
    "hf": libraries.hugging_face,
}


def prepare(order: WorkOrder) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Loads the model and makes its inputs. Gradients are on from then on if it is in train mode."""
    if order.options.device.startswith("cuda") and not torch.cuda.is_available():
        raise Error("This Python's torch finds no CUDA device.", "Use --device cpu or --device meta.", code="options")
    _seed(order.options.seed)
    loaded = _LOADERS[order.source.kind.name](order)
    model = loaded.model
    if order.options.weights:
        load_weights(model, order)
    if isinstance(model, nn.Module) and (order.options.training is not None or loaded.built):
        model.train(bool(order.options.training))
    args, kwargs = make_inputs(loaded, order)
    if order.options.device != "cpu":
        model = _moved(model, order.options.device)
        args, kwargs = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(order.options.device), (args, kwargs))
    torch.set_grad_enabled(bool(getattr(model, "training", False)))
    return model, args, kwargs


def _moved(model: Any, device: str) -> Any:
    if not isinstance(model, torch.jit.ScriptModule):
        return model.to(device) if isinstance(model, nn.Module) else move_to_device_pass(model, device)
    modules: list[Any] = list(model.modules())
    for module in modules:  # Its own to() cannot move tensors to meta.
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            module._c.setattr(name, tensor.detach().to(device))
    return model


def _seed(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)


def explain_failure(error: BaseException) -> Error:
    cause = f"The model failed to load. {describe_exception(error)}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_internal(frame.filename)]
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames
    if own and not isinstance(error, SyntaxError):
        cause += f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}"
    if isinstance(error, ModuleNotFoundError):
        return Error(cause, f"Install '{error.name}', or name a Python that has it with --python.", code="options")
    if isinstance(error, SystemExit):
        return Error(cause, "Move the script's own work under: if __name__ == '__main__':")
    return Error(cause, "Fix that, and record again.")
