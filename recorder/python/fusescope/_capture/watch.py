"""Connects a native recording session to PyTorch for the length of a `with` block."""

import contextlib
import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from .. import _native, _torchscript, _tree
from .._errors import describe_exception
from .._patching import import_wrapped, replaced
from .._turns import turn
from ..recording import Recording
from . import optimizers, replicas, training
from .declare import Declarer
from .wrappers import contents_of

_T = TypeVar("_T")
_OURS = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, _tree.__file__))
_GENERATED = ("<frozen", "<string>", "<eval_with_key")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_RAN_EAGERLY = (
    "The model is compiled with torch.compile, and was recorded eagerly: its ops and times are the eager ones. "
    "To see its kernels and graph breaks, add --compile, or compile=True."
)


def is_internal(file: str) -> bool:
    """True for a file whose lines are no use as an op's source: torch's, Python's and our own."""
    standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return standard or file.startswith(_OURS + _GENERATED)


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Those of its traceback that are not internal, the innermost last."""
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not is_internal(frame.filename)]


def without_compile_wrapper(model: _T) -> _T:
    dynamo = sys.modules.get("torch._dynamo")
    while dynamo is not None and isinstance(model, dynamo.OptimizedModule):
        model = vars(model)["_modules"]["_orig_mod"]
    return model


def is_compiled(model: object, modules: Iterable[nn.Module] | None = None) -> bool:
    """Whether `torch.compile` was applied to it, or to one of `modules`. By default they are all that are inside it."""
    if "torch._dynamo" not in sys.modules:
        return False
    if modules is None:
        modules = model.modules() if isinstance(model, nn.Module) else ()
    eager = [each for each in modules if not _torchscript.is_script(each)]
    calls = [model, *(call for each in eager for call in (each.forward, each._compiled_call_impl))]
    return any(
        hasattr(call, "_torchdynamo_orig_callable") and not hasattr(call, "_torchdynamo_disable") for call in calls
    )


class Watch:
    """Once it has ended, it is in no cycle of references.

    Its session's many small blocks lie between the pass's freed tensors. While they wait for the garbage collector,
    `malloc` cannot join those, and so each further recording takes new memory for its tensors.
    """

    def __init__(
        self,
        *,
        fast_path: bool,
        facts: dict[str, str] | None = None,
        file: bytes = b"",
        undo_writes: bool = False,
        only_watches: bool = False,
        statistics: bool = False,
        keeps_values: bool = False,
        sketches: bool = False,
        lifetimes: bool = False,
        backward: bool = False,
        stands_for: object = None,
    ) -> None:
        """If `stands_for` is a model that is compiled, a note says that the recording is of an eager pass."""
        self.recording: Recording | None = None
        #: For one that only watches: is told of each outermost call, just before it.
        self.on_call: Callable[[nn.Module, tuple[Any, ...], dict[str, Any]], None] = _ignore
        self.on_return: Callable[[], None] = _ignore
        #: Is told of a module that the model does not hold, just before its first call.
        self.on_adopt: Callable[[nn.Module], None] = _ignore
        self.backward, self._lifetimes, self._only_watches = backward, lifetimes, only_watches
        options = (undo_writes, only_watches, statistics, keeps_values, sketches, lifetimes, backward)
        self.session = _native.Session(file, facts or {}, *options, contents_of, is_internal)
        self._declarer = Declarer(self.session)
        self._fast_path, self._stands_for = fast_path, stands_for
        self._arrays: list[Tensor] = []  # Stand-ins for the inputs that are NumPy arrays.
        self._changes = contextlib.ExitStack()

    def declare(self, model: object) -> None:
        """Names the layers and tensors of a module, or of the module that a method is bound to."""
        module = getattr(model, "__self__", model)
        if isinstance(module, nn.Module):
            self._declarer.declare(module)

    def add_inputs(self, model: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for name, value in _tree.inputs_of(model, args, kwargs):
            if not isinstance(value, Tensor):
                value = torch.empty(value.shape, dtype=getattr(torch, value.dtype.name))
                self._arrays.append(value)
            self.session.add_input(value, name)

    def add_outputs(self, result: object) -> None:
        for name, tensor in _tree.outputs_of(result):
            self.session.add_output(tensor, name)
        if self._lifetimes and not self.backward and any(map(_is_training, self._declarer.modules[:1])):
            training.tell_saved(self.session, (tensor for _, tensor in _tree.outputs_of(result)))
        self.on_return()

    def _adopt(self, module: nn.Module, parent: int | None) -> None:
        self.on_adopt(module)
        known = len(self._declarer.frozen)
        self._declarer.adopt(module, parent)
        _run_copies(self._changes, self._declarer.frozen[known:])

    def _before_model(self, module: nn.Module, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.on_call(module, tuple(args), kwargs)
        for name, tensor in _tree.inputs_of(module, tuple(args), kwargs):
            if isinstance(tensor, Tensor) and not self.session.knows(tensor):
                self.session.add_input(tensor, name)

    def kept_pass(self, expected: bytes = b"") -> _native.Pass:
        """Once it has ended, for one that keeps values. Raises if the pass is not the `expected` recording."""
        assert self.recording is not None
        return _native.Pass(self.session.kept, self.recording.data, expected)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.session.pause()
        try:
            yield
        finally:
            self.session.resume()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Leaves torch as it is without a watch, so that another can run."""
        self._changes.close()
        self.session.suspend()
        try:
            yield
        finally:
            self._connect(self.session.go_on)

    def _connect(self, start: Callable[[], None]) -> None:
        with contextlib.ExitStack() as changes:
            changes.enter_context(turn())
            self._run_eagerly(changes)
            self.prepare_torch(changes)
            self._hide_lazy_initialisation(changes)
            changes.enter_context(self._declarer.sharding.followed(self.backward))
            changes.enter_context(replicas.rebuilding_hidden())
            if not self._only_watches:
                changes.enter_context(replaced(Tensor, "__deepcopy__", _copy_as_an_op))
            if self.backward:
                changes.enter_context(optimizers.steps_told(self.session))
                changes.enter_context(training.told_before_hooks(self.session, self._declarer.modules[:1]))
            start()
            before, after = (self._before_model, self.add_outputs) if self._only_watches else (None, None)
            call = self.session.wrap_call(nn.Module._call_impl, self._adopt, self._declarer.find_place, before, after)
            # Global forward hooks would miss a module's own hooks, and exceptions such as SystemExit.
            changes.enter_context(replaced(nn.Module, "_call_impl", call))
            self._changes = changes.pop_all()

    def __enter__(self) -> Self:
        if (model := self._stands_for) is not None:
            root = [model] if isinstance(model, nn.Module) else []
            if is_compiled(model, root + self._declarer.distinct):
                self.session.note(_RAN_EAGERLY)
        if self._only_watches or (self._lifetimes and not self.backward):  # Ours starts without any.
            training.tell_gradients(self.session, self._declarer.modules[:1])
        try:
            self._connect(self.session.start)
            while self._arrays:
                self._arrays.pop(0).resolve_neg()  # As numpy() does: this marks its data as outside torch.
        except BaseException:  # After Ctrl-C, for one, the session may have started.
            with self._changes:
                self.session.finish()
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        message = None if error is None else describe_exception(error)
        with self._changes:
            try:
                if message is not None:
                    self.session.fail(message)
            finally:
                self.recording = Recording(self.session.finish(), message)
                self._declarer.forget()
                self._stands_for = None
                self.on_call = self.on_return = self.on_adopt = _ignore

    def _run_eagerly(self, changes: contextlib.ExitStack) -> None:
        """Compilers replace ops with kernels that the dispatcher never sees."""
        changes.enter_context(_torchscript.unoptimised())
        changes.enter_context(_torchscript.frozen_calls_told(self.session.meet_frozen))
        _run_copies(changes, self._declarer.frozen)
        if "torch._dynamo" in sys.modules:
            changes.enter_context(torch.compiler.set_stance("force_eager"))
        else:
            later = changes.enter_context(contextlib.ExitStack())
            load = functools.partial(_load_dynamo, later, nn.Module._call_impl)
            changes.enter_context(import_wrapped("torch._dynamo", load))
        for module in self._declarer.distinct:
            if vars(module).get("_compiled_call_impl") is not None:
                changes.enter_context(replaced(module, "_compiled_call_impl", None))

    def prepare_torch(self, changes: contextlib.ExitStack) -> None:
        """What a pass needs whether or not it is compiled."""
        _dispatch_custom_ops(changes)
        if not self._fast_path:
            changes.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)

    def _hide_lazy_initialisation(self, changes: contextlib.ExitStack) -> None:
        """Drawing a lazy layer's first weights is no part of its forward pass."""
        for module in filter(_tree.is_lazy, self._declarer.distinct):
            changes.enter_context(module.register_forward_pre_hook(lambda *_: self.session.pause(), prepend=True))
            changes.enter_context(module.register_forward_pre_hook(lambda *_: self.session.resume()))


def _ignore(*_: object) -> None:
    pass


def _is_training(module: nn.Module) -> bool:
    return bool(getattr(module, "training", False))  # A frozen module has no mode.


def _run_copies(changes: contextlib.ExitStack, frozen: list[tuple[nn.Module, Any]]) -> None:
    for module, copy in frozen:
        changes.enter_context(replaced(module, "forward", _torchscript.method_of_copy(copy, "forward")))


def _load_dynamo(changes: contextlib.ExitStack, usual_call: object, load: Callable[[], None]) -> None:
    """For a pass that first needs it, as by `checkpoint` or `torch.compile`. Importing it always would take a second.

    As it loads, it notes how modules are called and, in torch 2.8, runs some eighty ops.
    """
    with replaced(nn.Module, "_call_impl", usual_call):
        _native.run_unrecorded(load)
    changes.enter_context(torch.compiler.set_stance("force_eager"))


def _dispatch_custom_ops(changes: contextlib.ExitStack) -> None:
    """torch 2.16 calls a Python custom op by a shortcut, which passes by the dispatcher's callbacks."""
    if hasattr(torch._ops.OpOverload, "_enable_pyobj_dispatch"):
        ops: list[Any] = [each._opoverload for each in torch._library.custom_ops.OPDEFS.values()]
        for op in ops:
            changes.callback(op._enable_pyobj_dispatch, op._is_pyobj_dispatcher_enabled())
            op._enable_pyobj_dispatch(False)


def _copy_as_an_op(tensor: Tensor, memo: dict[Any, Any], usual: Any = Tensor.__deepcopy__) -> Any:
    """`copy.deepcopy` copies a tensor's storage, which no replay can follow. For most tensors that is `clone`."""
    if _tree.is_ordinary(tensor) and not (tensor.requires_grad or vars(tensor)) and tensor.is_contiguous():
        storage, copies = tensor.untyped_storage(), memo.setdefault("torch", {})
        if storage.nbytes() == tensor.nbytes and storage._cdata not in copies:
            copies[storage._cdata] = (copy := tensor.clone()).untyped_storage()
            return copy
    return usual(tensor, memo)
