"""Reads files of tensors, each kind with its library's own loader. They are told by their content."""

import argparse
import collections
import json
import pathlib
import zipfile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import Error

#: What training scripts commonly save beside their weights, and is only data.
_HARMLESS: list[Any] = [argparse.Namespace, pathlib.PosixPath, collections.defaultdict, dict, list, int]


def load_without_code(path: str, device: str = "cpu") -> Any:
    """Raises UnpicklingError for a file that cannot be read without running code."""
    with torch.serialization.safe_globals(_HARMLESS), open(path, "rb") as file:
        return torch.load(file, map_location=device, weights_only=True)


def refuse_pointer(path: str) -> bytes:
    """Returns how the file starts."""
    with open(path, "rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        cause = f"{path} is a Git LFS pointer, not the file that it stands for."
        raise Error(cause, "Fetch the file with: git lfs pull")
    return start


def read_tensor_file(path: str) -> Any:
    start = refuse_pointer(path)
    if start.startswith(b"\x93NUMPY"):
        return _from_numpy(np.load(path, allow_pickle=False))
    if start.startswith(b"PK") and _holds_arrays(path):
        with np.load(path, allow_pickle=False) as arrays:
            tensors = {name: _from_numpy(arrays[name]) for name in arrays}
        return tuple(tensors.values()) if all(name.startswith("arr_") for name in tensors) else tensors
    if start[4:9] == b"\0\0\0\0{":
        from safetensors.torch import load_file

        with open(path, "rb") as file:  # safetensors refuses a path that is not UTF-8.
            return load_file(f"/dev/fd/{file.fileno()}")
    if start.startswith((b"PK", b"\x80")):
        return load_without_code(path)
    return _read_shards(pathlib.Path(path))


def checkpoint_in(folder: pathlib.Path) -> pathlib.Path:
    """The index of its shards, or its one file of weights. Of several, it takes the one that transformers does."""
    for pattern in (
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "*.index.json",
        "*.safetensors",
    ):
        if len(found := sorted(folder.glob(pattern))) == 1:
            return found[0]
    raise Error(f"{folder} holds no index of shards, and no single file of weights.", "Name the file itself.")


def _read_shards(index: pathlib.Path) -> dict[str, Tensor]:
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, json.JSONDecodeError) and "weight_map" in error.doc:
            raise Error(f"{index} is not valid JSON. {error}.", "Fix that, or fetch the index again.") from None
        raise ValueError("It is in no format that holds tensors.") from None
    if missing := [name for name in names if not (index.parent / name).is_file()]:
        raise Error(f"{index} names shards that are not beside it: {', '.join(missing)}.", "Fetch them too.")
    return {key: tensor for name in names for key, tensor in read_tensor_file(str(index.parent / name)).items()}


def _holds_arrays(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _from_numpy(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
