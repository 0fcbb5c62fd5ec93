"""Has Inductor generate kernels. Its names are private, so they are read here and in `_compiler` alone."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from . import _build
from ._errors import Error, describe_briefly


def compiled(module: fx.GraphModule, operands: Sequence[Tensor]) -> tuple[Callable[..., Any], str]:
    """A kernel for these sizes and strides, and its code. Inductor keeps it in its own cache on disk."""
    from torch._functorch import config as autograd
    from torch._inductor import compile_fx, config

    codes = []

    def keeping_code(*args: Any, **kwargs: Any) -> Any:
        result: Any = compile_fx.compile_fx_inner(*args, **kwargs)
        codes.append(result.source_code)
        return result

    graph = fx.Graph()  # Inductor changes the one that it is given.
    graph.output(graph.graph_copy(module.graph, {}))
    blanks: list[Any] = [each.new_empty_strided(each.shape, each.stride()) for each in operands]
    try:
        # A hit in the cache around Inductor's own would give no code.
        with torch.no_grad(), config.patch(_settings()), autograd.patch(enable_autograd_cache=False):
            kernel: Any = compile_fx.compile_fx(fx.GraphModule({}, graph), blanks, inner_compile=keeping_code)
    except Exception as error:
        raise Error(f"Inductor failed. {describe_briefly(error).splitlines()[0].rstrip('.')}") from error
    return kernel, _without_harness(codes[0] if codes else "")


def at_any_size(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=True, options=_settings())


def require_compiler(operands: Sequence[Tensor]) -> None:
    if any(each.is_cpu for each in operands) and not any(map(shutil.which, compilers())):
        raise Error(
            f"there is no C++ compiler at {' or '.join(compilers())}. "
            "Install one, as with apt install g++, or name one in the environment variable CXX"
        )


def compilers() -> tuple[str, ...]:
    if named := os.environ.get("CXX"):
        return (named,)
    return (os.path.join(os.path.dirname(__file__), _build.TOOLS, "g++"), "g++") if _build.TOOLS else ("g++",)


def _settings() -> dict[str, Any]:
    return {
        "cpp.cxx": compilers(),
        "cpp.dynamic_threads": True,  # Otherwise a kernel keeps the count of threads that it was made with.
        "compile_threads": 1,
        "emulate_precision_casts": True,  # A cast to 16 bits and back must round.
        "pattern_matcher": False,  # Its patterns take seconds to load, and are our rules' business.
    }


def _without_harness(code: str) -> str:
    """Inductor puts imports before the kernels, and a script that times them after."""
    start = code.rfind("\n", 0, max(code.find("= async_compile."), 0)) + 1
    kernels = code[start:].partition("\nasync_compile.wait(")[0].strip() + "\n"
    return with_narrow_indents(kernels)


def with_narrow_indents(code: str) -> str:
    return re.sub(r"^(    )+", lambda indent: " " * (len(indent[0]) // 4), code, flags=re.MULTILINE)
