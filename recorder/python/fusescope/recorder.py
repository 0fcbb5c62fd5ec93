"""The two ways to record: `record` runs a model, and `Recorder` watches code that does."""

from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

import torch
from torch import nn

from . import _native, _torchscript
from ._capture.exported import ExportedModel
from ._capture.snapshot import Snapshot
from ._capture.watch import Watch, without_compile_wrapper
from ._errors import Error
from .recording import Recording

Model = Callable[..., Any] | torch.export.ExportedProgram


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
) -> Recording:
    """Runs `model(*args, **kwargs)` once and returns the recording.

    `args` is a tuple, or one argument. The model, its inputs and the random state are left as they
    were. With `fast_path=False`, nn.Transformer layers that torch would run as one op are opened.
    `dims`, `stats` and `repeat` are the command line's --dims, --stats and --repeat.

    If the model raises, so does this, and the exception's `recording` attribute holds the pass up to
    the failing op. With `partial=True` that recording is returned instead.
    """
    if repeat < 0:
        raise ValueError(f"repeat is a number of further passes, and cannot be {repeat}.")
    watch = Watch(undo_writes=True, fast_path=fast_path, statistics=stats, facts=_facts(model, dims))
    args, named = args if type(args) is tuple else (args,), dict(kwargs or {})
    try:
        run_untouched(watch, model, args, named)
    except Exception as error:
        if watch.recording is None:
            raise
        if not partial:
            vars(error)["recording"] = watch.recording
            error.add_note("fusescope recorded the pass up to here: it is this exception's .recording")
            raise
    assert watch.recording is not None
    if repeat and watch.recording.error is None:
        watch.recording.data += warm_times(watch.recording.data, repeat, model, args, named, fast_path)
    return watch.recording


def warm_times(
    first: bytes, passes: int, model: Model, args: tuple[Any, ...], kwargs: dict[str, Any], fast_path: bool
) -> bytes:
    """What to append to a recording to give it the median times of further passes."""
    warm = []
    for _ in range(passes):
        run_untouched(watch := Watch(undo_writes=True, fast_path=fast_path, facts={}), model, args, kwargs)
        assert watch.recording is not None
        warm.append(watch.recording.data)
    return _native.warm_times(first, warm)


def declared(watch: Watch, model: Model) -> Callable[..., Any]:
    """Tells `watch` of the model's layers and tensors, and returns what to call."""
    if isinstance(model, torch.export.ExportedProgram):
        forward: Callable[..., Any] = ExportedModel(model).declared(watch.session)
    elif _torchscript.is_script(model):
        forward = watch.session.declare_script(model._c)._get_method("forward")
    elif isinstance(model, type):
        raise TypeError(f"{model.__name__} is a class. Pass an instance of it.")
    elif callable(model):
        watch.declare(forward := without_compile_wrapper(model))
    else:
        raise TypeError(f"Cannot record a {type(model).__name__}. Pass an nn.Module, or a function that calls one.")
    return forward


def run_once(watch: Watch, model: Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One pass under `watch`. Returns what the model returned."""
    forward = declared(watch, model)
    watch.add_inputs(without_compile_wrapper(model), args, kwargs)
    with watch:
        watch.add_outputs(result := forward(*args, **kwargs))
    return result


def run_untouched(watch: Watch, model: Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """As `run_once`, for a watch that undoes writes, and puts back the Python side too."""
    model = without_compile_wrapper(model)
    with Snapshot(model, args, kwargs):
        return run_once(watch, model, args, kwargs)


class Recorder:
    """Watches whatever runs inside a `with` block, such as `model.generate(ids)`, and changes nothing.

    `model` gives layers and parameters their names. The inputs are the tensors that came from outside
    the block, and the outputs are what the outermost module calls returned. Backward ops are left out.
    """

    def __init__(
        self, model: nn.Module, *, fast_path: bool = True, dims: str | Sequence[str] = (), stats: bool = False
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"Recorder needs the nn.Module to watch, not a {type(model).__name__}.")
        self._model = without_compile_wrapper(model)
        self._fast_path = fast_path
        self._facts = _facts(model, dims)
        self._stats = stats
        self._watch: Watch | None = None

    def __enter__(self) -> Self:
        watch = Watch(only_watches=True, fast_path=self._fast_path, statistics=self._stats, facts=self._facts)
        watch.declare(self._model)
        self._watch = watch.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._watch is not None
        self._watch.__exit__(kind, error, traceback)

    @property
    def recording(self) -> Recording:
        """The recording, once the block has ended. It is partial if the block raised."""
        if self._watch is None or self._watch.recording is None:
            raise Error("There is no recording yet.", "Read .recording after the 'with' block has ended.")
        return self._watch.recording


def _facts(model: object, dims: str | Sequence[str]) -> dict[str, str]:
    model = without_compile_wrapper(model)
    name = getattr(model, "original_name", None) or getattr(model, "__name__", type(model).__name__)
    return {"model": str(name), "dims": dims if isinstance(dims, str) else "\n".join(dims)}
