"""Watches Inductor's scheduler as it generates one graph's code. The scheduler's private names are read here."""

import contextlib
import dataclasses
import re
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from .. import _inductor
from .._patching import replaced, wrapped
from . import clock
from .provenance import Source, sources_of


@dataclasses.dataclass(eq=False)
class Kernel:
    name: str  #: The scheduler's, such as "op3_op4".
    is_library: bool
    sources: set[Source]
    reads: list["Kernel"]
    function: int | None = None


def _is_still_to_come(entered: Any, scheduler: Any) -> bool:
    """Whether the scheduler is finishing earlier groups, before it generates the code of the node that it entered."""
    if hasattr(scheduler, "current_node"):
        return entered is not scheduler.current_node
    return bool(entered.get_device() != scheduler.current_device)  # torch 2.8


def _work_of(buffer: Any) -> list[fx.Node]:
    """Inductor's origins also have the views that it reads through, as of a product's result.

    A copy that lays out a library's operand has the origins of all its operands, with their arithmetic.
    """
    from torch._inductor import ir

    loops = getattr(buffer, "data", None)
    is_copy = isinstance(loops, ir.Pointwise) and set(loops.inner_fn_opcount().used_ops) <= {"load"}

    def is_elsewhere(node: fx.Node) -> bool:
        op = node.target
        if not isinstance(op, torch._ops.OpOverload):
            return False
        # torch tags a change of layout as pointwise too.
        lays_out = any(each.name == "memory_format" for each in op._schema.arguments)
        return bool(op.is_view or (is_copy and torch.Tag.pointwise in op.tags and not lays_out))

    origins: list[fx.Node] = list(buffer.get_origins())
    return [each for each in origins if not is_elsewhere(each)] or origins


class Schedule:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.functions: list[str] = []
        #: The sources of all nodes that reached the scheduler.
        self.kept: set[Source] = set()
        self._code = ""
        self._makers: dict[tuple[int, str], list[Kernel]] = {}  # By scheduler, and buffer or op.
        self._refusals: dict[frozenset[str], tuple[str, str, tuple[Any, ...]]] = {}
        self._by_node: dict[Any, Kernel] = {}
        self._entered: Any = None
        self._is_in_library = False

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        from torch._inductor import graph, scheduler
        from torch._inductor.codegen.wrapper import PythonWrapperCodegen

        with (
            wrapped(graph.GraphLowering, "run", self._lower),
            replaced(graph.GraphLowering, "save_output_code", self._keep_code),
            wrapped(scheduler.WhyNoFuse, "__call__", self._refuse),
            wrapped(scheduler.Scheduler, "enter_context", self._schedule),
            wrapped(scheduler.Scheduler, "codegen_extern_call", self._call_library),
            wrapped(PythonWrapperCodegen, "generate_kernel_call", self._call_generated),
        ):
            yield
        self._by_node, self._entered = {}, None

    @staticmethod
    def compile(backend: Any, module: fx.GraphModule, inputs: list[Any]) -> Any:
        """A hit in a cache would report nothing, and a CUDA graph would run the kernels unseen."""
        from torch._functorch import config as autograd
        from torch._inductor import compile_fx, config

        forced = {"fx_graph_cache": False, "fx_graph_remote_cache": False, "triton.cudagraphs": False}
        forced |= {"freezing_discard_parameters": False}
        usual: dict[str, Any] = (
            {"trace.provenance_tracking_level": 1} if hasattr(config.trace, "provenance_tracking_level") else {}
        )
        if not any(map(shutil.which, filter(None, config.cpp.cxx))):
            usual["cpp.cxx"] = _inductor.compilers()
        with autograd.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False):
            return compile_fx.compile_fx(module, inputs, config_patches=usual | backend.config | forced)

    def code_of(self, function: int) -> str:
        """A generated function's source, or else the lines that call it."""
        name = re.escape(self.functions[function])
        if found := re.search(
            rf"^{name} = async_compile\.\w+\(.*?\'\'\'\n?(.*?)\'\'\'", self._code, re.MULTILINE | re.DOTALL
        ):
            return _inductor.with_narrow_indents(found[1].strip())
        lines = self._code.partition(clock.line_for(function))[2].partition(clock.line_for(None))[0].splitlines()
        return "\n".join(
            line for line in map(str.strip, lines) if line and not line.startswith(("#", "assert_", "del "))
        )

    def reason_between(self, first: Kernel, second: Kernel, name_of: Callable[[Kernel], str]) -> str:
        """Empty if none was logged for these two as they ended up. Most are about pieces that were fused later."""
        if (refusal := self._refusals.get(frozenset((first.name, second.name)))) is None:
            return ""
        one, text, values = refusal
        words = (
            {"node1": "the first", "node2": "the second"}
            if one == first.name
            else {"node1": "the second", "node2": "the first"}
        )
        words |= {name: name_of(makers[0]) for (_, name), makers in self._makers.items() if makers}
        return re.sub(r"\b(?:node[12]|(?:buf|op)\d+)\b", lambda word: words.get(word[0], word[0]), text % values)

    def _keep_code(self, code: str) -> None:
        self._code += code

    def _lower(self, run: Callable[[], Any], lowering: Any, *_: Any) -> Any:
        self.kept |= sources_of(lowering.module.graph.nodes)
        return run()

    def _refuse(self, log: Callable[[], None], why: Any, reason: str, *values: Any) -> None:
        # torch 2.16 keeps the nodes in place of their names.
        names = (why.name1, why.name2) if hasattr(why, "name1") else (why.node1.get_name(), why.node2.get_name())
        self._refusals[frozenset(names)] = names[0], reason, values
        log()

    def _schedule(self, enter: Callable[[], None], owner: Any, node: Any) -> None:
        from torch._inductor import dependencies, ir, scheduler

        enter()
        self._entered = node
        reads = [read.name for read in node.read_writes.reads if not isinstance(read, dependencies.WeakDep)]
        makers = list(
            dict.fromkeys(kernel for name in sorted(reads) for kernel in self._makers.get((id(owner), name), ()))
        )
        if not isinstance(node, scheduler.NopKernelSchedulerNode) and not isinstance(node.node, ir.MultiOutput):
            if is_library := node.is_extern() and node.node is not None:
                origins = [node.node.fx_node]
            else:
                parts = (part.node for part in node.get_nodes() if part.node is not None)
                origins = [origin for part in parts for origin in _work_of(part)]
            self.kernels.append(
                kernel := Kernel(node.get_name(), is_library, sources_of(filter(None, origins)), makers)
            )
            self._by_node[node], makers = kernel, [kernel]
        for name in (*node.get_buffer_names(), *node.get_operation_names()):
            self._makers[id(owner), name] = makers

    def _call_library(self, generate: Callable[[], None], _: object, node: Any) -> None:
        if (kernel := self._by_node.get(node)) is None or not kernel.is_library:
            generate()
            return
        name = node.node.python_kernel_name or type(node.node).__name__
        with self._timed(
            [kernel], re.sub(r"^(extern_kernels|torch\.ops\.aten|torch\.ops|aten)\.|\.default$", "", name)
        ):
            self._is_in_library = True
            generate()
            self._is_in_library = False

    def _call_generated(self, generate: Callable[[], None], _: object, kernel_name: str, *__: Any, **___: Any) -> None:
        """On the CPU, groups wait to be put into one function until a library call is next."""
        from torch._inductor.virtualized import V

        waiting = [kernel for kernel in self.kernels if kernel.function is None and not kernel.is_library]
        if _is_still_to_come(self._entered, V.graph.scheduler):
            waiting = [kernel for kernel in waiting if kernel is not self._by_node.get(self._entered)]
        with contextlib.nullcontext() if self._is_in_library else self._timed(waiting, kernel_name):
            generate()

    @contextlib.contextmanager
    def _timed(self, kernels: list[Kernel], name: str) -> Iterator[None]:
        """A further function for the same kernel counts with the one before."""
        from torch._inductor.virtualized import V

        self.functions += [name] if kernels or not self.functions else []
        for kernel in kernels:
            kernel.function = len(self.functions) - 1
        is_python = not V.graph.cpp_wrapper
        code: Any = V.graph.wrapper_code
        code.writelines([clock.line_for(len(self.functions) - 1)] if is_python else [])
        yield
        code.writelines([clock.line_for(None)] if is_python else [])
