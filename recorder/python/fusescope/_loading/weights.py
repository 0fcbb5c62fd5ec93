"""`--weights`: finds the state dict in a file, and loads it into the model."""

import collections
import contextlib
import copy
import dataclasses
import functools
import pathlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._conventions import is_of_transformers
from .._errors import Error, describe_briefly
from .._native import WorkOrder
from . import hugging_face
from .tensor_files import checkpoint_in, read_tensor_file


@dataclasses.dataclass
class _Table:
    """A state dict in a checkpoint."""

    place: str
    entries: dict[str, Any]
    #: By module, what `load_state_dict` tells it of the version that saved it.
    metadata: dict[str, Any]


def is_average(name: str) -> bool:
    """Whether a checkpoint's entry goes by the name of a moving average."""
    return re.search("(?<![A-Za-z])ema|Ema|EMA|ema$", name) is not None


def load_weights(model: Any, order: WorkOrder) -> None:
    file = order.options.weights
    wanted: dict[str, Any] = model.state_dict(keep_vars=True) if isinstance(model, nn.Module) else model.state_dict
    table = _best_table(_read(order), wanted, file)
    given = {key: value for key, value in table.entries.items() if torch.is_tensor(value) or _fits(key, value, wanted)}
    if is_of_transformers(model) and given.keys() - wanted.keys():
        given = max(given, hugging_face.converted(model, given), key=lambda each: len(each.keys() & wanted.keys()))

    # Tied weights are often saved once.
    filled = {id(wanted[key]) for key in given.keys() & wanted.keys() if torch.is_tensor(wanted[key])}
    needless = {key for key in wanted if id(wanted[key]) in filled or key.endswith("num_batches_tracked")}
    missing = [key for key in wanted if key not in given and key not in needless]
    unexpected = [key for key in given if key not in wanted]
    misshapen = [
        f"{key} is {list(given[key].shape)} in the file and {list(tensor.shape)} in the model"
        for key, tensor in wanted.items()
        if torch.is_tensor(given.get(key)) and _has_settled_shape(tensor) and given[key].shape != tensor.shape
    ]
    if isinstance(model, nn.Module) and not misshapen:
        _mind_ties(model, wanted, given)
        state: Any = collections.OrderedDict(given)
        # A file that has all of the model's keys, and does not say otherwise, is of the model's own version.
        state._metadata = ({} if missing else dict(getattr(wanted, "_metadata", {}))) | table.metadata
        with contextlib.suppress(*((Exception,) if missing else ())):  # Then the missing keys say more.
            outcome = model.load_state_dict(state, strict=False)
            # Its hooks may take older names, or fill in what an older file lacks.
            if missing and needless.issuperset(outcome.missing_keys):
                missing, unexpected = [], outcome.unexpected_keys
    problems = _listing("Missing from the file", missing) + _listing("Wrong shape", misshapen)
    leftovers = _listing("Not in the model", unexpected)
    if problems:
        raise Error(
            f"The weights in {file} do not fit the model.{problems}{leftovers}",
            "Check that they are for this model, built with the same settings.",
        )
    if leftovers:
        print(f"warning: some weights in {file} were not used.{leftovers}", file=sys.stderr)
    if not isinstance(model, nn.Module):
        for key in given.keys() & wanted.keys():
            wanted[key].detach().copy_(given[key])


def _fits(key: str, value: object, wanted: Mapping[str, Any]) -> bool:
    return key in wanted and torch.is_tensor(value) == torch.is_tensor(wanted[key])


def _best_table(content: Any, wanted: Mapping[str, Any], file: str) -> _Table:
    def fit(table: _Table) -> int:
        return sum(_fits(key, value, wanted) for key, value in table.entries.items())

    tables = [max(_renamings(table, wanted), key=fit) for table in _tables(content)]
    if not tables:
        raise Error(f"{file} holds no state dict.", "Save one with torch.save(model.state_dict(), FILE).")
    best = max(tables, key=fit)
    if fit(best) > 0 and len(places := [each.place for each in tables if fit(each) == fit(best)]) > 1:
        print(f"warning: {', '.join(places)} in {file} fit the model alike. This has {best.place}.", file=sys.stderr)
    return best


def _mind_ties(model: nn.Module, wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> None:
    """Where the model has one weight and the file two, this does what the model's own loader would."""
    firsts: dict[int, str] = {}
    for key in (key for key in wanted if torch.is_tensor(given.get(key))):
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


def _tables(content: Any, place: tuple[str, ...] = ()) -> Iterator[_Table]:
    """Every dict with tensors in a checkpoint, whatever it is called there."""
    if isinstance(content, nn.Module):
        content = content.state_dict()
    if isinstance(content, Mapping) and len(place) < 4:
        entries = {key: value for key, value in content.items() if isinstance(key, str)}
        if any(map(torch.is_tensor, entries.values())):
            yield _Table("/".join(place) or "the top level", entries, dict(getattr(content, "_metadata", {})))
        # Of equally good tables the first wins, and that should be the weights, not their average.
        for key in sorted(content, key=lambda key: is_average(str(key))):
            yield from _tables(content[key], (*place, str(key)))


def _renamings(table: _Table, wanted: Mapping[str, Any]) -> Iterator[_Table]:
    """The table as it is, and with the prefixes that wrappers add taken off or put on."""
    yield table
    table = _renamed(table, lambda key: key.replace("_orig_mod.", ""))
    for prefix in _prefixes(table.entries):
        yield _renamed(table, functools.partial(_without, prefix, table.entries))
    for prefix in _prefixes(wanted):
        yield _renamed(table, functools.partial(_with, prefix, wanted))


def _without(prefix: str, entries: Mapping[str, Any], key: str) -> str:
    """A wrapper's own `norm.weight` must not stand for the `encoder.norm.weight` inside it."""
    if key.startswith(prefix):
        return key.removeprefix(prefix)
    return f"{key} (outside {prefix[:-1]})" if prefix + key in entries or key.endswith(".") else key


def _with(prefix: str, wanted: Mapping[str, Any], key: str) -> str:
    return key if key in wanted else prefix + key


def _renamed(table: _Table, rename: Callable[[str], str]) -> _Table:
    metadata = {rename(f"{path}." if path else ".").strip("."): each for path, each in table.metadata.items()}
    return _Table(table.place, {rename(key): value for key, value in table.entries.items()}, metadata)


def _prefixes(keys: Mapping[str, Any]) -> list[str]:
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
