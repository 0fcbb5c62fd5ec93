"""Models that are saved files: torch.export programs, pickled modules and TorchScript."""

import json
import logging
import os
import pickle
import sys
import zipfile
from typing import Any

import torch
from torch import nn
from torch.jit._serialization import load as load_torchscript  # torch 2.16 has no torch.jit.load.

from .._errors import Error, describe_exception
from .._native import WorkOrder
from .inputs import made_like
from .libraries import example_inputs
from .loaded import Loaded
from .weights import load_without_code

USE_WEIGHTS = "Name the model's code and load the file into it: fusescope net.py:Net --weights {}"


def exported(order: WorkOrder) -> Loaded:
    file = order.source.location
    if order.options.training is not None:
        raise Error(
            "An exported program keeps the mode that it was exported in.",
            "Leave out --train and --eval, or export the model again in that mode.",
            code="options",
        )
    description = _read_description(file)
    if missing := sorted(_missing_ops(description)):
        raise Error(
            f"{file} uses custom ops that are not loaded: {', '.join(missing)}.",
            "Write a net.py with a function that imports their library and returns torch.export.load(...).",
        )
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It logs a traceback before it raises.
    try:
        with open(file, "rb") as opened:
            program = torch.export.load(opened)
    except Exception as error:
        writer = str(description.get("torch_version", torch.__version__))
        if writer.split(".")[:2] != torch.__version__.split(".")[:2]:
            raise Error(
                f"{file} was exported by torch {writer}, and torch {torch.__version__} cannot load it.",
                f"Export the model again with torch {torch.__version__}, or open its Python source.",
            ) from error
        raise Error(
            f"Cannot load {file} as an exported program. {describe_exception(error.__cause__ or error)}",
            "Save it again with torch.export.save, or open the model's Python source.",
        ) from error
    return Loaded(program, *example_inputs(program, order))


def _read_description(path: str) -> dict[str, Any]:
    """The program's graph as JSON. torch.export.load hides the reason why it cannot read one."""
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith(("/models/model.json", "serialized_exported_program.json")):
                    return dict(json.loads(archive.read(name)))
    except (zipfile.BadZipFile, ValueError, TypeError):
        pass
    return {}


def _missing_ops(value: object) -> set[str]:
    if isinstance(value, list):
        return set().union(*map(_missing_ops, value))
    if not isinstance(value, dict):
        return set()
    missing = _missing_ops(list(value.values()))
    if isinstance(target := value.get("target"), str) and target.startswith("torch.ops."):
        namespace, name = [*target.split("."), ""][2:4]
        if namespace == "torchvision":
            __import__("torchvision")
        if namespace not in ("aten", "higher_order") and not hasattr(getattr(torch.ops, namespace), name):
            missing.add(f"{namespace}::{name}")
    return missing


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
            f"Cannot read {file}. {describe_exception(error).splitlines()[0]}",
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
    held = list(content.values()) if isinstance(content, dict) else [content]
    model = next((each for each in held if isinstance(each, nn.Module)), None)
    if model is None:
        raise only_weights
    return Loaded(model, *example_inputs(model, order))


def torchscript(order: WorkOrder) -> Loaded:
    """The C++ worker runs TorchScript, unless an option needs Python: files to read, or meta kernels."""
    file = order.source.location
    with zipfile.ZipFile(file) as archive:
        was_traced = any(name.endswith("/traced_inputs.pkl") for name in archive.namelist())
    model = load_torchscript(file, map_location="cpu", _restore_shapes=was_traced)  # type: ignore[no-untyped-call]
    kinds = [value.type() for value in model.graph.inputs()][1:]  # The first is self.
    if not all(isinstance(kind, torch.TensorType) and kind.sizes() is not None for kind in kinds):
        return Loaded(model)
    shapes = [torch.empty(kind.sizes(), dtype=kind.dtype(), device="meta") for kind in kinds]
    return Loaded(model, tuple(made_like(each, model) for each in shapes))
