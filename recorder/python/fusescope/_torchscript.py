"""All that is asked of torch.jit for a model that is not TorchScript. torch is removing it, so it may be missing."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeGuard

import torch

ScriptModule: Any = getattr(getattr(torch, "jit", None), "ScriptModule", None) or type("ScriptModule", (), {})
ScriptObject: Any = getattr(torch._C, "ScriptObject", ())


def is_script(value: object) -> TypeGuard[Any]:
    return isinstance(value, ScriptModule)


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
