"""Lets one thread at a time change torch's global switches, or each would put back what another had set."""

import contextlib
import os
import threading
from collections.abc import Iterator

from ._errors import Error

_LOCK = threading.Lock()
_HOLDERS: list[int] = []  # One thread, as often as it has entered. Unlike an RLock, this may be left in another.


def _forget_other_threads() -> None:
    _HOLDERS[:] = [each for each in _HOLDERS if each == threading.get_ident()]
    _LOCK.release()


os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_forget_other_threads)


@contextlib.contextmanager
def turn_if_free() -> Iterator[bool]:
    """False if another thread has the turn. It does not wait, since that thread's model may be waiting for this one."""
    with _LOCK:
        if is_free := _HOLDERS[:1] in ([], [threading.get_ident()]):
            _HOLDERS.append(threading.get_ident())
    try:
        yield is_free
    finally:
        if is_free:
            _HOLDERS.pop()


@contextlib.contextmanager
def turn() -> Iterator[None]:
    with turn_if_free() as is_free:
        if not is_free:
            raise Error("Another recording is running in this process.", "Let it finish before starting the next.")
        yield
