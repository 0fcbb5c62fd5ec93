"""Models that are saved files: pickled modules and TorchScript."""

import contextlib
import importlib
import os
import pickle
import sys
import zipfile

import torch
from torch import nn

from .. import _native
from .._errors import Error, describe_briefly, describe_exception
from .._native import WorkOrder
from .inputs import made_like
from .libraries import example_inputs
from .loaded import Loaded
from .tensor_files import load_without_code
from .weights import is_average

USE_WEIGHTS = "Name the model's code and load the file into it: fusescope net.py:Net --weights {}"


def pickled(order: WorkOrder) -> Loaded:
    file = order.source.location
    only_weights = Error(
        f"{file} holds weights, but no graph.",
        USE_WEIGHTS.format(file),
        code="options",
    )
    try:
        load_without_code(file, "meta")
    except pickle.UnpicklingError:
        if not order.options.trust:
            raise Error(
                f"{file} holds pickled Python objects, such as a whole module, and loading those runs code.",
                "If you trust where it came from, add --trust. If it is a checkpoint, use it with --weights.",
                code="options",
            ) from None
    except (RuntimeError, EOFError) as error:
        raise Error(
            f"Cannot read {file}. {describe_briefly(error)}",
            "Copy or save the file again.",
        ) from error
    else:
        raise only_weights

    sys.path[:0] = [os.getcwd(), os.path.dirname(os.path.abspath(file))]
    try:
        content = torch.load(file, map_location="cpu", weights_only=False)
    except (AttributeError, ImportError) as error:
        raise Error(
            f"{file} needs code that cannot be imported here. {describe_exception(error)}",
            "Run fusescope in the folder that holds the model's code. "
            "If the class was defined in the script that saved it, save a state dict and use --weights.",
            code="options",
        ) from error
    held = content if isinstance(content, dict) else {"": content}
    models = {str(key): each for key, each in held.items() if isinstance(each, nn.Module)}
    names = [name for name, each in models.items() if each.state_dict()] or list(models)
    if not names:
        raise only_weights
    model = models[name := min(names, key=is_average)]
    if len(names) > 1:
        print(f"warning: {file} holds several models: {', '.join(names)}. This is {name}.", file=sys.stderr)
    return Loaded(model, *example_inputs(model, order))


def torchscript(order: WorkOrder) -> Loaded:
    """The C++ worker runs TorchScript, unless an option needs Python: files to read, or meta kernels."""
    from torch.jit._serialization import load as load_torchscript  # torch 2.16 has no torch.jit.load.

    file = order.source.location
    with zipfile.ZipFile(file) as archive:
        was_traced = any(name.endswith("/traced_inputs.pkl") for name in archive.namelist())
    with open(file, "rb") as opened:  # torch takes only paths that are UTF-8.
        model = load_torchscript(opened, map_location="cpu", _restore_shapes=was_traced)  # type: ignore[no-untyped-call]
    _native.redirect_devices(model._c, "cpu")
    kinds = [value.type() for value in model.graph.inputs()][1:]  # The first is self.
    if not all(isinstance(kind, torch.TensorType) and kind.sizes() is not None for kind in kinds):
        return Loaded(model)
    shapes = [torch.empty(kind.sizes(), dtype=kind.dtype(), device="meta") for kind in kinds]
    return Loaded(model, tuple(made_like(each, model) for each in shapes))


def import_ops_of_script(file: str) -> None:
    """Importing a library registers its ops."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:  # Loading it says what is wrong.
        code = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))
        for library in ("torchvision", "torchaudio"):
            if f"ops.{library}.".encode() in code:
                importlib.import_module(library)
