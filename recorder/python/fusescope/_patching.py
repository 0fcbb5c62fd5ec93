"""Changes an attribute, or an import, for the length of a `with` block."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = inspect.getattr_static(owner, name) if isinstance(owner, type) else getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    """`wrapper` is given the method, bound to its arguments, and then those arguments."""
    original = getattr(owner, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(functools.partial(original, *args, **kwargs), *args, **kwargs)

    return replaced(owner, name, method)


@contextlib.contextmanager
def import_wrapped(name: str, wrapper: Callable[[Callable[[], None]], None]) -> Iterator[None]:
    """If this thread is the first to import the module, `wrapper` is given a function that runs the module's code."""
    threads = [threading.get_ident()]

    def find_spec(wanted: str, path: Sequence[str] | None, _: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if wanted == name and threading.get_ident() in threads else None
        if spec is not None:
            changes.enter_context(wrapped(spec.loader, "exec_module", lambda run, _: wrapper(run)))
        return spec

    finder = SimpleNamespace(find_spec=find_spec)
    sys.meta_path.insert(0, finder)
    with contextlib.ExitStack() as changes:
        try:
            yield
        finally:
            threads.clear()  # Other code may have copied the list of finders, or put an older one back.
            sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]
