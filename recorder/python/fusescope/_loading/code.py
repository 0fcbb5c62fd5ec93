"""Models that are Python code: `net.py[:NAME]` and `package.module:NAME`."""

import dis
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

from .. import _torchscript
from .._arguments import call_of
from .._errors import Error
from .._native import WorkOrder
from . import settings
from .devices import built
from .libraries import example_inputs
from .loaded import Loaded

_USUAL_NAMES = ("model", "net", "build", "build_model", "get_model", "make_model", "create_model")


def from_script(order: WorkOrder) -> Loaded:
    path = Path(order.source.location).absolute()
    sys.argv = [order.source.location]
    sys.path[:0] = [str(path.parent), os.getcwd()]
    return _build(_import_file(path), order)


def from_import(order: WorkOrder) -> Loaded:
    sys.argv = [order.source.location]
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(order.source.location)
    except ModuleNotFoundError as error:
        if not f"{order.source.location}.".startswith(f"{error.name}."):
            raise
        raise Error(
            f"There is no file or Python module called '{order.source.location}'.",
            "Check the spelling. Models from libraries are torchvision:NAME, timm:NAME and hf:ID.",
        ) from error
    return _build(module, order)


def _import_file(path: Path) -> ModuleType:
    """Imports it under its own name, so that its main guard stays shut and its neighbours can import it."""
    parts, top = [path.stem], path.parent
    while (top / "__init__.py").exists() and top.name.isidentifier():
        parts.insert(0, top.name)
        top = top.parent
    if len(parts) > 1 and path.suffix == ".py" and path.stem.isidentifier() and parts[0] not in sys.modules:
        sys.path.insert(0, str(top))
        return importlib.import_module(".".join(parts))
    name = path.stem.replace(".", "_")
    name += "_" * (name in sys.modules)
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _build(module: ModuleType, order: WorkOrder) -> Loaded:
    name = order.source.name or _only_model(module, order)
    try:
        target: Any = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise Error(
            f"{order.source.location} has nothing called '{name}'.", _choices(module, order), code="options"
        ) from None

    is_class = isinstance(target, type)
    if callable(target) and not isinstance(target, nn.Module):
        target = built(order, functools.partial(settings.call, target, settings.parse(order.options.init), name))
    elif order.options.init:
        raise Error(
            f"--init gives arguments to a class or a function, and {name} is already built.",
            _choices(module, order),
            code="options",
        )
    loaded = _as_loaded(target, name)
    loaded.built = is_class
    if loaded.args is None:
        loaded.args, loaded.kwargs = example_inputs(loaded.model, order)
    return loaded


def _as_loaded(value: Any, name: str) -> Loaded:
    parts = list(value) if isinstance(value, (tuple, list)) and 1 < len(value) <= 3 else [value]
    model, args, kwargs = [*parts, None, None][:3]
    if not isinstance(model, (nn.Module, torch.export.ExportedProgram)) or not isinstance(kwargs, (dict, type(None))):
        raise Error(
            f"{name} gives a {type(model).__name__}, which is not a model.",
            "Name an nn.Module, its class, or a function that returns model, (model, args) or (model, args, kwargs).",
        )
    if args is None:
        return Loaded(model, () if kwargs else None, kwargs or {})
    return Loaded(model, *call_of(args, kwargs))


def _candidates(module: ModuleType) -> tuple[list[str], list[str], list[str]]:
    """The names of its models, of its own functions without arguments, and of its own model classes."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    own = {name: value for name, value in public.items() if getattr(value, "__module__", None) == module.__name__}
    return (
        [name for name, value in public.items() if isinstance(value, nn.Module) and "loss" not in value.__module__],
        [name for name, value in own.items() if inspect.isfunction(value) and not settings.missing_arguments(value)],
        [name for name, value in own.items() if isinstance(value, type) and issubclass(value, nn.Module)],
    )


def _only_model(module: ModuleType, order: WorkOrder) -> str:
    models, functions, classes = _candidates(module)
    methods = [method for name in classes for method in vars(vars(module)[name]).values() if inspect.isfunction(method)]
    used_by_others = {
        used
        for method in methods
        for used in method.__code__.co_names
        if not method.__qualname__.startswith(f"{used}.")
    }
    for names in (
        [name for name in models + functions if name in _USUAL_NAMES],
        [name for name in models if not (classes and _is_part(vars(module)[name], module))],
        [name for name in classes if name not in used_by_others],
        [name for name in functions if name != "main"],
    ):
        if len(names) == 1:
            if names[0] in models:
                _warn_if_inside_another(names[0], module, order)
            return names[0]
        if names:
            raise Error(f"{order.source.location} has several models.", _choices(module, order), code="options")
    raise Error(f"{order.source.location} has no model.", _choices(module, order), code="options")


def _is_part(model: nn.Module, module: ModuleType) -> bool:
    """Whether it is a library's, and has no weights, as a transform or an activation."""
    is_own = any(type(each).__module__ == module.__name__ for each in model.modules())
    return not (is_own or _torchscript.is_script(model) or model.state_dict())


def _warn_if_inside_another(name: str, module: ModuleType, order: WorkOrder) -> None:
    """A backbone that one of the file's classes uses may be the model, or a part of it."""
    for outer in _candidates(module)[2]:
        for method in filter(inspect.isfunction, vars(vars(module)[outer]).values()):
            if name in _globals_of(method) and not isinstance(vars(module)[name], vars(module)[outer]):
                step = f"For that, name {order.source.location}:{outer}."
                print(f"warning: this is {name}, which {outer} uses. {step}", file=sys.stderr)
                return


def _globals_of(function: FunctionType) -> set[str]:
    return {each.argval for each in dis.get_instructions(function) if each.opname == "LOAD_GLOBAL"}


def _choices(module: ModuleType, order: WorkOrder) -> str:
    names = [name for group in _candidates(module) for name in group]
    if not names:
        return "Define an nn.Module in it, or a function that returns one."
    return f"Name one, as in {order.source.location}:{names[0]}. It has: {', '.join(names[:40])}."
