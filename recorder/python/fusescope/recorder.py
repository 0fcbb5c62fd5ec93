"""The two ways to record: `record` runs a model, and `Recorder` watches code that does."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from torch import nn

from . import _native
from ._arguments import call_of
from ._capture.watch import Watch, is_compiled, without_compile_wrapper
from ._compiler import Compiler, Options
from ._errors import Error
from ._passes import Model, Pass, facts_of
from ._turns import turn
from .recording import Recording


def record(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    fast_path: bool = True,
    partial: bool = False,
    dims: str | Sequence[str] = (),
    stats: bool = False,
    repeat: int = 0,
    compile: Options = False,
    backward: bool = False,
) -> Recording:
    """Runs `model(*args, **kwargs)` once and returns the recording.

    `args` is a tuple, or one argument. The model, its inputs and the random state are left as they
    were. With `fast_path=False`, nn.Transformer layers that torch would run as one op are opened.
    `dims`, `stats`, `repeat` and `backward` are the command line's options of those names. With `compile`, which may be
    a dict of `torch.compile`'s options, the recording also holds what that makes of the pass.

    If the model raises, so does this, and the exception's `recording` attribute holds the pass up to
    the failing op. With `partial=True` that recording is returned instead.
    """
    if repeat < 0:
        raise ValueError(f"repeat is a number of further passes, and cannot be {repeat}.")
    one = Pass(model, *call_of(args, kwargs), fast_path, backward, compile)
    if repeat:
        one.settle()
    watch = one.watch(undo_writes=True, statistics=stats, facts=facts_of(model, dims))
    start = time.monotonic()
    try:
        one.run_untouched(watch)
    except Exception as error:
        if watch.recording is None:
            raise
        if not partial:
            vars(error)["recording"] = watch.recording
            error.add_note("fusescope recorded the pass up to here: it is this exception's .recording")
            raise
    assert watch.recording is not None
    if watch.recording.error is None:
        order = _native.WorkOrder(options=_native.Request(repeat=repeat), warms_if_short=compile is not False)
        watch.recording.data += one.warm_times(watch.recording.data, order, time.monotonic() - start)
        watch.recording.data += one.compilation(watch.recording.data)
    return watch.recording


class Recorder:
    """Watches whatever runs inside a `with` block, such as `model.generate(ids)`, and changes nothing.

    `model` gives layers and parameters their names. The inputs are the tensors that came from outside
    the block, and the outputs are what the outermost module calls returned. With `backward`, it keeps the backward
    passes and the optimizer's steps. With `compile`, each call of a module is first made compiled, and undone.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        fast_path: bool = True,
        dims: str | Sequence[str] = (),
        stats: bool = False,
        compile: Options = False,
        backward: bool = False,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"Recorder needs the nn.Module to watch, not a {type(model).__name__}.")
        self._given, self._model = model, without_compile_wrapper(model)
        self._options: dict[str, Any] = {"fast_path": fast_path, "statistics": stats, "backward": backward}
        self._facts = facts_of(model, dims)
        self._compile = compile
        self._recording: Recording | None = None
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        model = self._given if self._compile is False else None
        watch = Watch(only_watches=True, lifetimes=True, facts=self._facts, stands_for=model, **self._options)
        watch.declare(self._model)
        with contextlib.ExitStack() as opened:
            opened.callback(lambda: setattr(self, "_recording", watch.recording or self._recording))
            if self._compile is not False:
                opened.enter_context(turn())
                self._follow_compiler(watch, opened)
            opened.enter_context(watch)
            self._open, self._recording = opened.pop_all(), None
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._open.__exit__(kind, error, traceback)

    def _follow_compiler(self, watch: Watch, opened: contextlib.ExitStack) -> None:
        compiler = Compiler(self._compile, self._options["fast_path"])
        compiler.check(self._model, list(self._model.parameters()))

        own = set(self._model.modules())  # A loss that is a module is not compiled.

        def shadow(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if without_compile_wrapper(module) in own or is_compiled(module):
                with watch.suspended():
                    compiler.shadow(
                        self._given if module is self._model else module, args, kwargs, watch.session.node_count()
                    )

        def append() -> None:
            if watch.recording is not None:
                watch.recording.data += compiler.chunk_for(watch.recording.data)

        watch.on_call, watch.on_return = shadow, lambda: compiler.end_call(watch.session.node_count())
        opened.callback(append)
        opened.enter_context(compiler.observing())

    @property
    def recording(self) -> Recording:
        """The recording, once the block has ended. It is partial if the block raised."""
        if self._recording is None:
            raise Error("There is no recording yet.", "Read .recording after the 'with' block has ended.")
        return self._recording
