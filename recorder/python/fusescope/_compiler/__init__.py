"""Finds what `torch.compile` makes of a recorded call.

The recording is of an eager pass. The same call is made once more, compiled: its *shadow*. Each of Dynamo's graphs
is handed to Inductor, but runs node by node, so the shadow's ops are known by graph and node, and are then paired with
the recording's. docs/architecture.md says more.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

import torch
from torch import Tensor, fx

from .. import _native, _torchscript
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch, is_compiled, without_compile_wrapper
from .._errors import Error, describe_briefly
from .._patching import replaced, wrapped
from . import dynamo
from .assembly import assemble
from .breaks import Break, BreakLog, site_of
from .graphs import Graph
from .shadow import Call, Event, Position

Options = bool | Mapping[str, Any]


class Compiler:
    """Dynamo starts afresh inside `observing`, and is as it was afterwards."""

    def __init__(self, options: Options, fast_path: bool = True) -> None:
        self._fast_path = fast_path
        self._options = dict(options) if isinstance(options, Mapping) else None
        self._calls: list[Call] = []
        self._graphs: list[Graph] = []
        self._breaks = BreakLog()
        self._recompiles: list[Event] = []
        self._errors: list[Event] = []
        self._compiled: dict[int, Callable[..., Any]] = {}
        self._settings: set[str] = set()
        self._seconds = 0.0

    def check(self, model: object, tensors: list[Tensor]) -> None:
        if _torchscript.method_name_of(model) or isinstance(model, torch.export.ExportedProgram):
            raise Error(
                "torch.compile takes a Python model, and this one is TorchScript or an exported program.",
                "Name the model's own code instead.",
                code="usage",
            )
        if any(tensor.is_meta for tensor in tensors):
            raise Error(
                "Inductor makes no kernels for meta tensors.", "Use the device that the model runs on.", "usage"
            )
        try:
            torch.compile(lambda: None, **(self._options or {}))
        except Exception as error:
            cause = describe_briefly(error).partition(", known options")[0].rstrip(".")
            raise Error(f"torch.compile refuses its options. {cause}.", "See help(torch.compile).", "usage") from error

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        with contextlib.ExitStack() as changes:
            try:
                changes.enter_context(dynamo.isolated())
                changes.enter_context(dynamo.break_messages(self._breaks.hear))
                changes.enter_context(dynamo.around_compiles(self._while_compiling))
                for wrapper in (torch._TorchCompileInductorWrapper, torch._TorchCompileWrapper):
                    changes.enter_context(wrapped(wrapper, "__call__", self._backend))
            except (AttributeError, ImportError) as error:
                raise Error(
                    f"torch {torch.__version__} lacks a private name that fusescope reads: {error}.",
                    "Use a torch that docs/install.md lists, or record without compiling.",
                ) from error
            yield

    def shadow(self, model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], begin: int = 0) -> None:
        """`begin` is the recording's first node of the same call. The model is left as it was."""
        watch = Watch(undo_writes=True, fast_path=self._fast_path)
        self._calls.append(call := Call(watch.session, begin))
        plain, failure = without_compile_wrapper(model), None
        watch.session.fix_site(None)  # Or Dynamo would meet the functions that tell users' files from others.
        with Snapshot(plain, args, kwargs), contextlib.ExitStack() as changes:
            watch.prepare_torch(changes)
            if self._options is not None and getattr(plain, "_compiled_call_impl", None) is not None:
                changes.enter_context(replaced(plain, "_compiled_call_impl", None))  # From `model.compile()`.
            compiled = self._compiled_for(model)
            watch.session.start()
            try:
                compiled(*args, **kwargs)
            except Exception as error:
                failure = error
            finally:
                call.ops = _native.OpList(watch.session.finish())
        unplaced: list[Break | Event] = [each for each in self._breaks.all if each.position is None]
        if failure is not None:
            self._errors.append(Event(describe_briefly(failure), site=site_of(getattr(failure, "real_stack", ()))))
            unplaced.append(self._errors[-1])
        if unplaced:
            self._place_by_line(unplaced, plain, args, kwargs)

    def end_call(self, end: int) -> None:
        """The recording's first node after the last call that was shadowed. Only the first time counts."""
        for call in self._calls[-1:]:
            call.end = min(call.end, end)

    def chunk_for(self, recording: bytes) -> bytes:
        """What to append to the recording."""
        compilation = assemble(
            _native.OpList(recording), self._calls, self._graphs, self._breaks.all, self._recompiles, self._errors
        )
        given = (f"{name}={value!r}" for name, value in (self._options or {}).items())
        compilation.options = ", ".join(given if self._options else sorted(self._settings))
        compilation.seconds = self._seconds
        return _native.compilation_chunk(compilation)

    def _compiled_for(self, model: Callable[..., Any]) -> Callable[..., Any]:
        if self._options is None and is_compiled(model):
            return model
        if id(plain := without_compile_wrapper(model)) not in self._compiled:
            self._compiled[id(plain)] = torch.compile(plain, **(self._options or {}))
        return self._compiled[id(plain)]

    @contextlib.contextmanager
    def _while_compiling(self, code: CodeType) -> Iterator[None]:
        call, start, known = self._calls[-1], time.perf_counter(), dynamo.failed_guards()
        graphs, gave_up = len(self._graphs), False
        call.session.pause()
        try:
            yield
        except Exception as error:
            if gave_up := dynamo.is_recompile_limit(error):
                text = f"Dynamo reached its recompile limit for {code.co_name}, and compiles it no more."
                self._errors.append(Event(text, code.co_name, call.here(), (code.co_filename, code.co_firstlineno)))
            raise
        finally:
            call.session.resume()
            self._seconds += time.perf_counter() - start
            self._breaks.settle(code, call.here(), self._graphs[graphs:])
            failed = list(dynamo.failed_guards() - known)  # One for each earlier version of the function.
            if failed and not gave_up:
                self._recompiles.append(Event("; ".join(guard for _, guard in failed), failed[0][0], call.here()))

    def _backend(self, _: object, backend: Any, module: fx.GraphModule, inputs: list[Any], **__: Any) -> Any:
        self._settings |= dynamo.settings_of(backend)
        self._graphs.append(graph := Graph(module, backend.compiler_name))
        if isinstance(backend, torch._TorchCompileInductorWrapper):
            graph.compile(backend, module, inputs)
        return lambda *values: graph.run(self._calls[-1], values)

    def _place_by_line(
        self, unplaced: list[Break | Event], model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        """No graph ends at these, so an eager pass shows how many ops run before their lines."""
        watch = Watch(undo_writes=True, fast_path=self._fast_path)
        reached: dict[tuple[str, int], int] = {}
        files = {each.site[0] for each in unplaced}

        def trace(frame: Any, event: str, _: object) -> Any:
            if event == "line":
                reached.setdefault((frame.f_code.co_filename, frame.f_lineno), watch.session.node_count())
            return trace if frame.f_code.co_filename in files else None

        usual = sys.gettrace()
        with contextlib.suppress(Exception), Snapshot(model, args, kwargs), watch:
            sys.settrace(trace)
            try:
                model(*args, **kwargs)
            finally:
                sys.settrace(usual)
        assert watch.recording is not None
        ops = _native.OpList(watch.recording.data)
        for each in unplaced:
            if each.site in reached:
                each.position = Position(self._calls[-1], ops_before=len(ops.between(0, reached[each.site])))
