"""Models that are torch.export programs."""

import json
import logging
import tempfile
import zipfile
from typing import IO, Any

import torch

from .._errors import Error, describe_exception
from .._native import WorkOrder
from .libraries import example_inputs
from .loaded import Loaded


def load(order: WorkOrder) -> Loaded:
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
            program = _load_on_cpu(opened) if _for_cpu(description) != description else torch.export.load(opened)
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


def _load_on_cpu(file: IO[bytes]) -> torch.export.ExportedProgram:
    """torch.export.load has no map_location, so it gets a copy of the archive that names no accelerator."""
    # For the pickles inside. The worker ends with this model, so this need not be undone.
    torch.serialization.register_package(0, lambda storage: None, lambda storage, location: storage)
    with zipfile.ZipFile(file) as archive, tempfile.TemporaryFile() as copy:
        with zipfile.ZipFile(copy, "w") as changed:
            for name in archive.namelist():
                data = archive.read(name)
                is_description = name.endswith(".json") and "/extra" not in name
                changed.writestr(name, json.dumps(_for_cpu(json.loads(data))) if is_description else data)
        copy.seek(0)
        return torch.export.load(copy)


def _for_cpu(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_for_cpu, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {"type", "index"} and value["type"] != "meta":
        return {"type": "cpu", "index": None}
    return {key: _for_cpu(each) for key, each in value.items()}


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
