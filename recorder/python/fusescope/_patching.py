"""Changes an attribute for the length of a `with` block."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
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
