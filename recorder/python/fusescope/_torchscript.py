"""All that is asked of torch.jit for a model that is not TorchScript. torch is removing it, so it may be missing."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import torch

from ._patching import replaced

ScriptModule: Any = getattr(getattr(torch, "jit", None), "ScriptModule", None) or type("ScriptModule", (), {})
ScriptObject: Any = getattr(torch._C, "ScriptObject", ())
ScriptMethod: Any = getattr(torch._C, "ScriptMethod", None) or type("ScriptMethod", (), {})
_CALL = ScriptMethod.__call__


def is_script(value: object) -> TypeGuard[Any]:
    return isinstance(value, ScriptModule)


def module_of(native: Any) -> Any:
    """The nn.Module around a TorchScript module of C++."""
    return torch.jit._recursive.wrap_cpp_module(native)  # type: ignore[no-untyped-call]


def owner_of(model: Any) -> Any:
    """The object that a method of Python or TorchScript is bound to. Anything else stands for itself."""
    if isinstance(model, ScriptMethod) and isinstance(model.owner, torch._C.ScriptModule):
        return module_of(model.owner)
    return getattr(model, "__self__", model)


def method_name_of(model: Any) -> str | None:
    """Which method calling `model` runs, if it is a TorchScript module or a method of one."""
    if isinstance(model, ScriptMethod) and is_script(owner_of(model)):
        return str(model.name)
    return "forward" if is_script(model) else None


def has_hooks(model: Any) -> bool:
    """Whether it is a TorchScript module that Python runs hooks around."""
    return is_script(model) and bool(model._forward_pre_hooks or model._forward_hooks)


def method_of_copy(copy: Any, name: str) -> Callable[..., Any]:
    """For a copy that the recorder has prepared. `frozen_calls_told` leaves its calls out."""
    return functools.partial(_call_unoptimised, copy._get_method(name))


def frozen_calls_told(tell: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Calls `tell` before any method of a frozen module runs."""

    def call(method: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner: Any = method.owner
        if isinstance(method.owner, torch._C.ScriptModule) and not owner.hasattr("training"):
            tell()
        return _call_unoptimised(method, *args, **kwargs)

    return replaced(ScriptMethod, "__call__", call)


def _call_unoptimised(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Each thread has its own setting, and the optimiser runs ops of its own."""
    with unoptimised():
        return _CALL(method, *args, **kwargs)


def is_tracing() -> bool:
    return bool(torch._C._get_tracing_state())


@contextlib.contextmanager
def unoptimised() -> Iterator[None]:
    """For the scripted functions that any model may call."""
    before = torch._C._get_graph_executor_optimize()
    torch._C._set_graph_executor_optimize(False)
    try:
        yield
    finally:
        torch._C._set_graph_executor_optimize(before)
