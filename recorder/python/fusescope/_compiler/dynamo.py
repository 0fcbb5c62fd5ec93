"""Dynamo's state and its messages. The private names that they take are read here alone."""

import collections
import contextlib
import copy
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from .._native import HiddenCaches
from .._patching import replaced


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """`torch._dynamo.reset()` would cost the user all that they have compiled. So that is put aside instead."""
    import torch._inductor.metrics
    from torch._C._dynamo.eval_frame import reset_code
    from torch._dynamo import convert_frame, eval_frame, pgo, resume_execution, symbolic_convert, utils

    trackers = convert_frame.input_codes, convert_frame.output_codes

    def codes() -> list[Any]:
        return [code for tracker in trackers for each in tracker.seen if (code := each()) is not None]

    def forget_ours() -> None:
        for code in codes():
            reset_code(code)

    with contextlib.ExitStack() as changes:
        changes.enter_context(_cache_in(changes.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))))
        for table in (
            utils.counters,
            utils.guard_failures,
            utils.graph_break_reasons,
            utils.graph_break_dup_warning_checker.set,
            utils.compilation_time_metrics,
            convert_frame.FRAME_COMPILE_COUNTER,
            eval_frame.cached_backends,
            *vars(resume_execution.ContinueExecutionCache.cache).values(),  # The two dicts inside it.
            symbolic_convert.TensorifyState.force_specializations,
        ):
            changes.enter_context(_emptied(table))
        for owner, name, fresh in (
            (pgo, "_CODE_STATE", None),
            (pgo, "_INIT_CODE_STATE", None),
            (convert_frame, "FRAME_COUNTER", 0),
            (utils, "curr_frame", 0),
            (utils, "op_count", 0),
            (utils, "_compilation_metrics", collections.deque(maxlen=64)),
            *(
                (torch._inductor.metrics, name, copy.copy(value))
                for name, value in vars(torch._inductor.metrics).items()
                if type(value) in (int, list)
            ),
        ):
            changes.enter_context(replaced(owner, name, fresh))
        changes.callback(HiddenCaches(codes()).restore)
        changes.callback(forget_ours)
        yield


@contextlib.contextmanager
def _emptied(table: Any) -> Iterator[None]:
    """In place, since other modules have imported it by name."""
    content = copy.copy(table)
    table.clear()
    try:
        yield
    finally:
        table.clear()
        if isinstance(table, list):
            table += content
        else:
            (dict.update if isinstance(table, collections.Counter) else type(table).update)(table, content)


@contextlib.contextmanager
def _cache_in(folder: str) -> Iterator[None]:
    usual = {name: os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
    os.environ.update({name: os.path.join(folder, name.lower()) for name in usual})
    try:
        yield
    finally:
        for name, value in usual.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextlib.contextmanager
def break_messages(hear: Callable[[str], None]) -> Iterator[None]:
    """`graph_break_reasons` has only the breaks that end a graph, and lacks those that make Dynamo skip a function."""
    from torch._dynamo import convert_frame, symbolic_convert

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            hear(record.getMessage() + (f"\n{record.exc_info[1]}" if record.exc_info else ""))

    log = logging.Logger("graph breaks", logging.DEBUG)
    log.addHandler(Listener())
    with replaced(symbolic_convert, "graph_break_log", log), replaced(convert_frame, "graph_break_log", log):
        yield


@contextlib.contextmanager
def around_compiles(context: Callable[[CodeType], contextlib.AbstractContextManager[None]]) -> Iterator[None]:
    """Dynamo compiles each function inside `context(code)`."""
    from torch._dynamo import convert_frame

    usual = convert_frame._compile

    def compile_inside(code: CodeType, *args: Any, **kwargs: Any) -> Any:
        with context(code):
            return usual(code, *args, **kwargs)

    with replaced(convert_frame, "_compile", compile_inside):
        yield


def failed_guards() -> collections.Counter[tuple[str, str]]:
    """For each function that was compiled again, its name with a guard that failed."""
    from torch._dynamo import utils

    return collections.Counter(
        (code.co_name, re.sub(r"^[\d/]+: ", "", reason).partition("\n")[0].partition("  #")[0].strip())
        for code, reasons in utils.guard_failures.items()
        for reason in reasons
    )


def is_recompile_limit(error: Exception) -> bool:
    """Older versions have a class for it, and newer ones only words."""
    return "RecompileLimit" in type(error).__name__ or "recompile limit exceeded" in str(error)


def settings_of(backend: Any) -> set[str]:
    """What it was given that is not the default."""
    given = {**getattr(backend, "config", {}), "dynamic": backend.dynamic}
    given["backend"] = None if backend.compiler_name == "inductor" else backend.compiler_name
    return {f"{name}={value!r}" for name, value in given.items() if value is not None}
