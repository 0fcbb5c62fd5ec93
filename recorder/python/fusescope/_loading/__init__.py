"""From a work order to a model with its inputs. A new kind of source is a row of `_LOADERS`."""

import contextlib
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from .._capture.watch import users_frames
from .._errors import Error, describe_exception
from .._native import WorkOrder
from . import code, devices, exports, files, hugging_face, libraries
from .environments import advice
from .inputs import make_inputs
from .loaded import Loaded
from .sharing import shared
from .weights import load_weights

_LOADERS: dict[str, Callable[[WorkOrder], Loaded]] = {
    "script": code.from_script,
    "import": code.from_import,
    "export": exports.load,
    "pickle": files.pickled,
    "torchscript": files.torchscript,
    "torchvision": libraries.torchvision,
    "timm": libraries.timm,
    "hf": hugging_face.load,
}


def prepare(order: WorkOrder) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Loads the model and makes its inputs. Gradients are on from then on if it is in train mode."""
    devices.check(order)
    _seed(order.options.seed)
    start = os.getcwd()
    loaded = _LOADERS[order.source.kind.name](order)
    model = loaded.model
    with contextlib.chdir(start):  # A script may have left the folder that the options' paths start from.
        if order.options.weights:
            load_weights(model, order)
        if isinstance(model, nn.Module) and (order.options.training is not None or loaded.built):
            model.train(bool(order.options.training))
        model, (args, kwargs) = devices.placed(order, model, make_inputs(loaded, order))
    if order.shared_inputs:
        args, kwargs = shared(order.shared_inputs, args, kwargs)
    if order.options.values:  # Two models draw different amounts as they are built.
        _seed(order.options.seed)
    torch.set_grad_enabled(bool(getattr(model, "training", False)))
    return model, args, kwargs


def _seed(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)


def explain_failure(error: BaseException, order: WorkOrder, doing: str | None = None) -> Error:
    """`doing` is the work that failed, if the model had loaded by then."""
    cause = f"{'The model failed to load' if doing is None else f'{doing} failed'}. {describe_exception(error)}"
    if error.__cause__ is not None:
        cause += f"\n  because of {describe_exception(error.__cause__)}"
    frames = users_frames(error)
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames
    if own and not isinstance(error, SyntaxError):
        cause += f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}"
    while isinstance(error.__cause__, ImportError):
        error = error.__cause__
    if isinstance(error, ImportError) and error.name:
        test = f"import importlib; importlib.import_module({error.name!r})"
        lack = f"{sys.executable} lacks what the model imports. Install '{error.name}' there, or use another."
        return Error(cause, f"{lack} {advice(order, test, 'has it')}", code="options")
    if "not compiled with CUDA" in cause:
        lack = f"The model asks for CUDA, and this Python's torch {torch.__version__} is for the CPU alone."
        return Error(cause, f"{lack} {advice(order, 'assert torch.cuda.is_available()', 'has CUDA')}", code="options")
    if doing is not None:
        again = "The model is loaded and run again for this, and torch.export may trace it. Fix that, and try again."
        return Error(cause, again if own else "This is a fault in fusescope or torch, or memory ran out.")
    if isinstance(error, SystemExit):
        return Error(cause, "Move the script's own work under: if __name__ == '__main__':")
    return Error(cause, "Fix that, and record again.")
