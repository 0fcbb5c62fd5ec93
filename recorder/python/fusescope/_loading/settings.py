"""`--init` and `--kwarg`: reads NAME=VALUE, and fits the values to a class or a function."""

import ast
import contextlib
import dataclasses
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._errors import Error

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def parse(texts: Iterable[str]) -> dict[str, Any]:
    """A value is a Python literal, or else text."""
    settings: dict[str, Any] = {}
    for name, _, text in (each.partition("=") for each in texts):
        try:
            settings[name.strip()] = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError):
            settings[name.strip()] = text
            if text.lower() in ("true", "false"):
                print(f"warning: {name}={text} is text. For a truth value, write {text.title()}.", file=sys.stderr)
    return settings


def missing_arguments(function: Callable[..., Any]) -> list[str]:
    """Those that `call` would need settings for."""
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name
        for p in parameters
        if p.default is p.empty and p.kind not in _VARIADIC and not _dataclass_of(function, p)
    ]


def call(function: Callable[..., Any], settings: Mapping[str, Any], title: str, prefix: str = "") -> Any:
    """A parameter annotated with a dataclass is built from that, with the settings that start with its name."""
    parameters = inspect.signature(function).parameters
    named = {name: p for name, p in parameters.items() if p.kind not in _VARIADIC}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    arguments = {name: value for name, value in settings.items() if "." not in name}
    for name in settings:
        head, dot, _ = name.partition(".")
        if head not in named and (dot or not takes_any):
            raise Error(f"{title} has no argument '{prefix}{head}'.", _what_it_takes(function, prefix), code="options")
    missing = []
    for name, parameter in named.items():
        inner = {key.removeprefix(f"{name}."): value for key, value in settings.items() if key.startswith(f"{name}.")}
        has_default = parameter.default is not parameter.empty
        kind = _dataclass_of(function, parameter)
        if kind and isinstance(arguments.get(name), dict):
            inner = arguments.pop(name) | inner
        if kind and (inner or not (has_default or name in arguments)):
            given = arguments.get(name, _default_of(function, parameter))
            inner = _departures(kind, given) | inner
            arguments[name] = call(kind, inner, title, f"{prefix}{name}.")
        elif inner:
            raise Error(
                f"'{prefix}{name}' of {title} is not annotated with a dataclass, so --init cannot set its fields.",
                f"Annotate it, or add a function that returns {title}(...) and name that.",
                code="options",
            )
        elif not has_default and name not in arguments:
            missing.append(prefix + name)
    if missing:
        raise Error(
            f"{title} needs arguments: {', '.join(missing)}.",
            f"Give them as in --init {missing[0]}=VALUE, or add a function that returns {title}(...) and name that.",
            code="options",
        )
    positional = [arguments.pop(name, p.default) for name, p in named.items() if p.kind == p.POSITIONAL_ONLY]
    return function(*positional, **arguments)


def _default_of(function: Any, parameter: inspect.Parameter) -> Any:
    field = getattr(function, "__dataclass_fields__", {}).get(parameter.name)
    return field.default_factory() if field and field.default_factory is not dataclasses.MISSING else parameter.default


def _departures(kind: Any, default: Any) -> dict[str, Any]:
    """The fields in which `default` is not as its class makes it. The class works out the others afresh."""
    if not isinstance(default, kind):
        return {}
    fields = {field.name: getattr(default, field.name) for field in dataclasses.fields(kind) if field.init}
    needs_fields = any(p.default is p.empty for p in inspect.signature(kind).parameters.values())
    plain = None if needs_fields else kind()
    return {name: value for name, value in fields.items() if plain is None or getattr(plain, name) != value}


def _dataclass_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):  # Each by itself, since another may name what only a type checker imports.
        with contextlib.suppress(Exception):
            owner = getattr(function, "__init__") if isinstance(function, type) else function  # noqa: B009
            annotation = eval(annotation, dict(vars(sys.modules[owner.__module__])))
    is_optional = type(None) in typing.get_args(annotation)
    kinds = [*(typing.get_args(annotation) if is_optional else [annotation]), type(parameter.default)]
    kind = next((kind for kind in kinds if isinstance(kind, type) and dataclasses.is_dataclass(kind)), None)
    return type(parameter.default) if kind and isinstance(parameter.default, kind) else kind


def _what_it_takes(function: Callable[..., Any], prefix: str) -> str:
    names: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if kind := _dataclass_of(function, parameter):
            names += (f"{prefix}{name}.{field.name}" for field in dataclasses.fields(kind))
        elif parameter.kind not in _VARIADIC:
            names.append(prefix + name)
    return (
        f"It takes: {', '.join(names[:40])}."
        if names
        else "It names none. Add a function that builds it, and name that."
    )
