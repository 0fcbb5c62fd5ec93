"""Makes the tensors that `--input` describes, and fits them among a model's own example inputs."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .. import _native, _torchscript, _tree
from .._errors import Error, describe_briefly
from .._native import InputSpec, WorkOrder
from . import settings
from .loaded import Loaded
from .tensor_files import read_tensor_file


def make_inputs(loaded: Loaded, order: WorkOrder) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """An input without a name takes the next place that none before it named, and the other examples stay."""
    model = loaded.model
    names = _tree.argument_names(model)
    args, kwargs = list(loaded.args or ()), dict(loaded.kwargs)
    places = [name for name, value in kwargs.items() if isinstance(value, Tensor)] if not args else []
    position, named, in_order = 0, set(), places or names
    for name, given in _expanded(order.inputs, names):
        named.add(name)
        while not name and position < len(in_order) and in_order[position] in named:
            position += 1
        if not name and position < len(places):
            name = places[position]
            position += 1
        if not name or name in names[: len(args)]:
            index = names.index(name) if name else position
            position += not name
            args += [kwargs.pop(each, None) for each in names[len(args) : index + 1]]
            args += [None] * (index + 1 - len(args))
            args[index] = _value(given, names[index] if index < len(names) else "", args[index], model)
        else:
            kwargs[name] = _value(given, name, kwargs.get(name), model)
    for name, value in settings.parse(order.options.kwargs).items():
        if name in names[: len(args)]:
            args[names.index(name)] = value
        else:
            kwargs[name] = value
    _check_fit(model, args, kwargs, names)
    return tuple(args), kwargs


def made_like(example: Tensor, model: Any) -> Any:
    return _value(InputSpec(shape=list(example.shape)), "", example, model)


def _expanded(specs: list[InputSpec], names: list[str]) -> Iterator[tuple[str, Any]]:
    """Names with shapes still to be filled, or with what a file holds. A file may hold several inputs."""
    for spec in specs:
        content: Any = _read(spec.file) if spec.file else spec
        if spec.file and spec.dtype:
            content = _converted(content, getattr(torch, spec.dtype))
        if isinstance(content, dict) and len(content) == 1 and (spec.name or next(iter(content)) not in names):
            content = next(iter(content.values()))
        if isinstance(content, dict) and not spec.name:
            # np.savez has names of its own for the arrays that it is given by position.
            yield from sorted(((re.sub(r"^arr_\d+$", "", key), each) for key, each in content.items()), key=_is_named)
        elif isinstance(content, (tuple, list)) and not spec.name:
            yield from (("", each) for each in content)
        elif isinstance(content, dict) and spec.name in content:
            yield spec.name, content[spec.name]
        else:
            yield spec.name, content


def _is_named(given: tuple[str, Any]) -> bool:
    return bool(given[0])


def _converted(content: Any, dtype: torch.dtype) -> Any:
    """Of several tensors, only those of the dtype's own kind, so that :float32 leaves ids as they are."""
    several = len(pytree.tree_leaves(content)) > 1
    return pytree.tree_map_only(
        Tensor,
        lambda each: each if several and each.is_floating_point() != dtype.is_floating_point else each.to(dtype),
        content,
    )


def _read(file: str) -> Any:
    try:
        return read_tensor_file(file)
    except Error:
        raise
    except Exception as error:
        raise Error(
            f"Cannot read the input {file}. {describe_briefly(error)}",
            "Give a .npy, .npz, .pt or .safetensors file that holds only tensors.",
            code="inputs",
        ) from error


def _value(given: Any, name: str, example: Any, model: Any) -> Any:
    if not isinstance(given, InputSpec):
        return given
    if isinstance(example, list) and example and isinstance(example[0], Tensor):  # As detection models take.
        images = _value(given, name, example[0], model)
        return list(images) if images.dim() > example[0].dim() else [images]

    floats = (parameter.dtype for parameter in model.parameters() if parameter.is_floating_point())
    types = (example.dtype if isinstance(example, Tensor) else "", next(floats, torch.float32))
    example_type, float_type = (str(each).removeprefix("torch.") for each in types)
    return _native.make_input(given, name, example_type, float_type, _index_limit(model)).to(torch.get_default_device())


def _index_limit(model: Any) -> int:
    """Integers below this are valid in every embedding of the model."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    tables = [module for module in modules if "Embedding" in getattr(module, "original_name", type(module).__name__)]
    return min([2, *(len(weight) for table in tables if isinstance(weight := getattr(table, "weight", None), Tensor))])


def _check_fit(model: Any, args: list[Any], kwargs: dict[str, Any], names: list[str]) -> None:
    takes = f"forward() takes: {', '.join(names)}." if names else ""
    try:
        if isinstance(model, nn.Module) and not _torchscript.is_script(model):
            inspect.signature(model.forward).bind(*args, **kwargs)
        if not args and not kwargs and names:
            inspect.signature(getattr(model, "forward", lambda x: x)).bind()
    except (TypeError, ValueError) as error:
        if args or kwargs:
            raise Error(f"The inputs do not fit the model: {error}.", takes, code="inputs") from error
        raise Error(
            "The model has no example inputs.",
            f"Give their shapes, as in --input {_likely_shape(model)}. {takes}".strip(),
            code="inputs",
        ) from error


def _likely_shape(model: Any) -> str:
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if isinstance(module, (nn.Conv1d, nn.Conv2d, nn.Conv3d)):
            side = 224 if isinstance(module, nn.Conv2d) else 32
            return "x".join(map(str, [1, module.in_channels or 3, *[side] * len(module.kernel_size)]))
        if isinstance(module, nn.Linear):
            return f"1x{module.in_features or 16}"
        if isinstance(module, nn.Embedding):
            return "1x16:int64"
    return "1x3x224x224"
