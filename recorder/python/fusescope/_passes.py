"""Running a model under a watch, once or again and again."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from . import _native, _torchscript, _tree
from ._arguments import dims_text
from ._capture import replicas, training
from ._capture.exported import ExportedModel
from ._capture.sharding import has_ranks
from ._capture.watch import Watch, without_compile_wrapper
from ._compiler import Compiler, Options
from ._turns import turn

Model = Callable[..., Any] | torch.export.ExportedProgram


@dataclasses.dataclass
class Pass:
    """One call of a model, which can be run again and again."""

    model: Model
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    fast_path: bool = True
    backward: bool = False
    compile: Options = False

    def watch(self, **options: Any) -> Watch:
        if self.compile is not False:
            Compiler(self.compile).check(
                self.model,
                [each for _, each in _tree.inputs_of(self.model, self.args, self.kwargs) if isinstance(each, Tensor)],
            )
        trains = torch.is_grad_enabled() and bool(getattr(_torchscript.owner_of(self.model), "training", False))
        model = self.model if self.compile is False else None
        return Watch(fast_path=self.fast_path, lifetimes=trains, backward=self.backward, stands_for=model, **options)

    def run_untouched(self, watch: Watch) -> None:
        """For a watch that undoes writes. It puts back the Python side too."""
        model = without_compile_wrapper(self.model)
        with turn(), contextlib.ExitStack() as kept:

            def keep_if_distributed(module: nn.Module) -> None:
                if replicas.wrappers_of(module):
                    with watch.paused():
                        kept.enter_context(replicas.restored(module, backward=watch.backward))

            kept.enter_context(replicas.restored(model, self.args, self.kwargs, backward=watch.backward))
            watch.on_adopt = keep_if_distributed
            run_once(watch, model, self.args, self.kwargs)

    def settle(self) -> None:
        """Before passes that must be equal. DDP lays out its buckets anew in its second step."""
        if self.backward and has_ranks():
            with contextlib.suppress(Exception):  # The recorded pass will raise it too.
                for _ in range(2):
                    self.run_untouched(Watch(undo_writes=True, fast_path=self.fast_path, backward=True))

    def warm_times(self, first: bytes, order: _native.WorkOrder, seconds: float) -> bytes:
        """What to append to a recording to give it the median times of further passes, if the order calls for any."""
        warm = []
        # Unless the user asked for them, passes that fail or differ only leave the times cold.
        with contextlib.nullcontext() if order.options.repeat else contextlib.suppress(Exception):
            for _ in range(_native.passes_after(order, seconds)):
                self.run_untouched(watch := Watch(undo_writes=True, fast_path=self.fast_path, backward=self.backward))
                assert watch.recording is not None
                warm.append(watch.recording.data)
            return _native.warm_times(first, warm) if warm else b""
        return b""

    def compilation(self, recording: bytes) -> bytes:
        """What to append to a recording to say what torch.compile makes of it, if that is wanted."""
        if self.compile is False or not callable(self.model):
            return b""
        compiler = Compiler(self.compile, self.fast_path)
        with turn(), compiler.observing(), torch.set_grad_enabled(self.backward or torch.is_grad_enabled()):
            compiler.shadow(self.model, self.args, self.kwargs)
        return compiler.chunk_for(recording)


def declared(watch: Watch, model: Model) -> Callable[..., Any]:
    """Tells `watch` of the model's layers and tensors, and returns what to call."""
    if isinstance(model, torch.export.ExportedProgram):
        forward: Callable[..., Any] = ExportedModel(model).declared(watch.session)
    elif (method := _torchscript.method_name_of(model)) and not _torchscript.has_hooks(model):
        forward = _torchscript.method_of_copy(watch.session.declare_script(_torchscript.owner_of(model)._c), method)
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
    torch.clear_autocast_cache()  # Or an earlier call's casts would stand in for the weights.
    with torch.set_grad_enabled(watch.backward or torch.is_grad_enabled()), watch:
        watch.add_outputs(result := forward(*args, **kwargs))
        if watch.backward:
            training.run_backward(watch.session, result, pytree.tree_leaves((args, kwargs)))
    return result


def facts_of(model: object, dims: str | Sequence[str]) -> dict[str, str]:
    model = _torchscript.owner_of(model) if _torchscript.method_name_of(model) else without_compile_wrapper(model)
    name = getattr(model, "original_name", None) or getattr(model, "__name__", type(model).__name__)
    return {"model": str(name), "dims": dims_text(dims)}
