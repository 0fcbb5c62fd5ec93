"""Finds what a model's Python counts or collects from call to call, and spoils it, so that any reading of it shows."""

import collections
import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from .. import _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import is_internal

#: Says what was changed, and makes reading it show.
Spoiler = tuple[str, Callable[[], object]]


class Tally:
    """Stands for a value that may be added to or replaced. Anything else that is done with it raises."""

    def _add(self, other: object) -> "Tally":
        return self if isinstance(other, (int, float)) else NotImplemented

    def _read(self, *_: object) -> bool:
        raise TypeError(f"A {Tally.__name__} was read.")

    __add__ = __radd__ = __sub__ = _add
    __bool__ = __eq__ = __ne__ = __hash__ = _read


def _has_moved(before: object, after: object) -> bool:
    return type(after) in _tree.ATOMS and (type(before) is not type(after) or before != after)


def spoilers_in(snapshot: Snapshot) -> Iterator[Spoiler]:
    for container, content in snapshot.containers():
        if isinstance(container, dict):
            for key in (key for key in content if key in container and _has_moved(content[key], container[key])):
                yield str(key), functools.partial(operator.setitem, container, key, Tally())
        elif isinstance(container, list) and len(container) == len(content):
            for index in (index for index, item in enumerate(content) if _has_moved(item, container[index])):
                yield "", functools.partial(operator.setitem, container, index, Tally())
        if len(container) > len(content):  # As if it had gone on growing.
            junk = dict.fromkeys(object() for _ in range(5039))
            grow = container.extend if isinstance(container, (list, collections.deque)) else container.update
            yield "", functools.partial(grow, junk)


class Numbers(contextlib.ExitStack):
    """The numbers in the classes, globals and closures of the user's own code. It puts them back."""

    def __init__(self, model: Any, modules: list[nn.Module]) -> None:
        super().__init__()
        classes = {kind for each in modules for kind in type(each).__mro__}
        held = [model, *(value for owner in (*modules, *classes) for value in vars(owner).values())]
        functions = [
            each for each in held if type(each) is types.FunctionType and _is_the_users(each.__code__.co_filename)
        ]
        self._places: list[tuple[str, Callable[[], object], Callable[[object], object]]] = []
        for kind in (
            kind
            for kind in classes
            if any(each in functions for each in vars(kind).values() if inspect.isfunction(each))
        ):
            self._add(kind, list(vars(kind)), getattr, setattr)
        for names in {id(each.__globals__): each.__globals__ for each in functions}.values():
            self._add(names, list(names), operator.getitem, operator.setitem)
        for cell in (cell for each in functions for cell in each.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It is empty.
                self._add(cell, ["cell_contents"], getattr, setattr)

    def values(self) -> list[object]:
        return [get() for _, get, _ in self._places]

    def spoilers(self, before: list[object]) -> Iterator[Spoiler]:
        for (name, get, put), old in zip(self._places, before, strict=True):
            if _has_moved(old, get()):
                yield name, functools.partial(put, Tally())

    def _add(self, owner: Any, names: list[str], get: Callable[..., Any], put: Callable[..., Any]) -> None:
        for name in names:
            if not name.startswith("__") and type(value := get(owner, name)) in (int, float):
                shown = "" if name == "cell_contents" else name
                self._places.append((shown, functools.partial(get, owner, name), functools.partial(put, owner, name)))
                self.callback(put, owner, name, value)


def _is_the_users(file: str) -> bool:
    return (file == "<string>" or not is_internal(file)) and "-packages" not in file
