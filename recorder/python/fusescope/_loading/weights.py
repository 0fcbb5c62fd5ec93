"""`--weights`: finds the state dict in a file, and loads it into the model."""

import collections
import copy
import pathlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._conventions import is_of_transformers
from .._errors import Error, describe_briefly
from .._native import WorkOrder
from . import hugging_face
from .tensor_files import checkpoint_in, read_tensor_file


def load_weights(model: Any, order: WorkOrder) -> None:
    wanted: dict[str, Tensor] = model.state_dict(keep_vars=True) if isinstance(model, nn.Module) else model.state_dict
    readings = [renamed for table in _tables(_read(order)) for renamed in _renamings(table, wanted)]
    if not readings:
        raise Error(
            f"{order.options.weights} holds no state dict.", "Save one with torch.save(model.state_dict(), FILE)."
        )
    given = max(readings, key=lambda table: len(table.keys() & wanted.keys()))

    if is_of_transformers(model) and given.keys() - wanted.keys():
        given = max(given, hugging_face.converted(model, given), key=lambda table: len(table.keys() & wanted.keys()))

    filled = {id(wanted[key]) for key in given.keys() & wanted.keys()}  # Tied weights are often saved once.
    missing = [key for key in wanted if id(wanted[key]) not in filled and not key.endswith("num_batches_tracked")]
    unexpected = [key for key in given if key not in wanted]
    misshapen = [
        f"{key} is {list(given[key].shape)} in the file and {list(tensor.shape)} in the model"
        for key, tensor in wanted.items()
        if key in given and _has_settled_shape(tensor) and given[key].shape != tensor.shape
    ]
    problems = _listing("Missing from the file", missing) + _listing("Wrong shape", misshapen)
    leftovers = _listing("Not in the model", unexpected)
    if problems:
        raise Error(
            f"The weights in {order.options.weights} do not fit the model.{problems}{leftovers}",
            "Check that they are for this model, built with the same settings.",
        )
    if leftovers:
        print(f"warning: some weights in {order.options.weights} were not used.{leftovers}", file=sys.stderr)
    if isinstance(model, nn.Module):
        _mind_ties(model, wanted, given)
        model.load_state_dict(given, strict=False)
    else:
        for key in given.keys() & wanted.keys():
            wanted[key].detach().copy_(given[key])


def _mind_ties(model: nn.Module, wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> None:
    """Where the model has one weight and the file two, this does what the model's own loader would."""
    firsts: dict[int, str] = {}
    for key in filter(given.__contains__, wanted):
        first = firsts.setdefault(id(wanted[key]), key)
        if first == key or torch.equal(given[first], given[key]):
            continue
        if unties := is_of_transformers(model):
            owner, _, name = key.rpartition(".")
            setattr(model.get_submodule(owner), name, copy.deepcopy(wanted[key]))
        outcome = "They are no longer tied." if unties else "Both get the values of the second."
        print(f"warning: the model ties {first} and {key}, which differ in the file. {outcome}", file=sys.stderr)


def _has_settled_shape(tensor: object) -> bool:
    """Lazy layers and quantization observers take their shapes from what they load."""
    return isinstance(tensor, Tensor) and not nn.parameter.is_lazy(tensor) and tensor.numel() > 1


def _read(order: WorkOrder) -> Any:
    path = pathlib.Path(order.options.weights)
    path = checkpoint_in(path) if path.is_dir() else path
    try:
        return read_tensor_file(str(path))
    except Error:
        raise
    except pickle.UnpicklingError as error:
        if order.options.trust:
            return torch.load(path, map_location="cpu", weights_only=False)
        raise Error(
            f"{order.options.weights} holds pickled Python objects beside its tensors, and loading those runs code.",
            "If you trust where it came from, add --trust.",
            code="options",
        ) from error
    except Exception as error:
        raise Error(
            f"Cannot read the weights in {order.options.weights}. {describe_briefly(error)}",
            "Give a state dict, a training checkpoint or a safetensors file.",
        ) from error


def _tables(content: Any, depth: int = 0) -> Iterator[dict[str, Tensor]]:
    """Every dict of tensors in a checkpoint, whatever it is called there."""
    if isinstance(content, nn.Module):
        content = content.state_dict()
    if isinstance(content, Mapping) and depth < 4:
        if table := {key: value for key, value in content.items() if isinstance(key, str) and torch.is_tensor(value)}:
            yield table
        # Of equally good tables the first wins, and that should be the weights, not their average.
        for key in sorted(content, key=lambda key: "ema" in str(key)):
            yield from _tables(content[key], depth + 1)


def _renamings(table: dict[str, Tensor], wanted: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """The table as it is, and with the prefixes that wrappers add taken off or put on."""
    yield table
    table = {key.replace("_orig_mod.", ""): value for key, value in table.items()}
    for prefix in _prefixes(table):
        yield {key.removeprefix(prefix): value for key, value in table.items()}
    for prefix in _prefixes(wanted):
        yield {key if key in wanted else prefix + key: value for key, value in table.items()}


def _prefixes(keys: Mapping[str, Tensor]) -> list[str]:
    """The commonest first one, two and three parts of the keys."""
    counts = collections.Counter(
        ".".join(parts[:count]) + "."
        for parts in (key.split(".") for key in keys)
        for count in range(1, min(4, len(parts)))
    )
    return ["", *(prefix for prefix, _ in counts.most_common(12))]


def _listing(title: str, items: list[str]) -> str:
    shown = 12
    more = f", and {len(items) - shown} more" if len(items) > shown else ""
    return f"\n  {title}: {', '.join(items[:shown])}{more}" if items else ""
