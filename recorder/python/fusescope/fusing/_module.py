"""The class of a fused module. Pickled modules name `rebuild` and its classes, so none may move."""

import copy
import dataclasses
import functools
import operator
import re
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from .. import _native, _torchscript
from .._errors import Error

#: Each node of a graph, as a pickle holds it.
Steps = list[tuple[Any, ...]]
_RENAMING = re.compile(r"(\w+) = (\w+)\n")
_IMPORTS = {
    "inf": "from math import inf",
    "nan": "from math import nan",
    "device": "from torch import device",
    "torch": "import torch",
}
_UNDER_AUTOCAST = (
    "Under autocast, the fused model may lower the precision of ops for which the model switches autocast off, "
    "such as rotary embeddings. Compare its results with the model's."
)


class FusedModule(fx.GraphModule):
    """Its graph has ops that anything can trace. A plain call runs a faster graph on the same tensors."""

    #: Each module has a class of its own, where this is safe from copying, and is no child.
    _fast: ClassVar[list[fx.GraphModule]] = []

    def speed_up(self, graph: fx.Graph) -> Self:
        fast, plain = fx.GraphModule(self, graph), type(self).forward
        run = type(fast).forward
        type(self)._fast = [fast]
        fast._buffers.clear()  # It runs on this module's, which have the same names.
        fast._modules.clear()

        @functools.wraps(plain)
        def forward(module: Self, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return plain(module, *args, **kwargs)
            if _is_watched() or not _is_plain((args, kwargs)):
                if torch._C._is_any_autocast_enabled():
                    warnings.warn(_UNDER_AUTOCAST, stacklevel=2)
                result = plain(module, *args, **kwargs)
                return _on_derivative(result, _refuse if _lacks_derivatives(module.graph) else _warn)
            return run(module, *args, **kwargs)

        type(self).forward = forward
        return self

    def fastest(self) -> Callable[..., Any]:
        """What a plain call runs, even while a pass is recorded."""
        return types.MethodType(type(self._fast[0] if self._fast else self).forward, self)

    def recompile(self) -> Any:
        """The graph may have been edited, so the faster one no longer stands for it."""
        type(self)._fast = []
        return super().recompile()

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        before = [(each.dtype, each.device) for each in self.buffers()]
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if before != [(each.dtype, each.device) for each in self.buffers()]:
            self.recompile()
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin: Any = super().__deepcopy__(memo)
        return twin.speed_up(_graph_of(copy.deepcopy(_steps_of(self._fast[0].graph)))) if self._fast else twin

    def __reduce__(self) -> tuple[Any, ...]:
        """torch pickles the code and traces it again, which runs each op on buffers, and each random one, for good."""
        held = {
            node.target: _whole(operator.attrgetter(str(node.target))(self))
            for node in self.graph.nodes
            if node.op in ("get_attr", "call_module")
        }
        return rebuild, (held, _steps_of(self.graph), _steps_of(self._fast[0].graph) if self._fast else None)


def new_graph() -> fx.Graph:
    """One whose placeholders may have any names."""
    graph = fx.Graph()
    graph.on_generate_code(lambda _: _with_safe_names)
    return graph


def _with_safe_names(body: list[str]) -> list[str]:
    """fx renames arguments one by one, as in `h = H` and `inf_1 = inf`, which may overwrite a later one.

    It then writes `inf` as if that still meant infinity.
    """
    renamed = {found[2]: found[1] for text in body if (found := _RENAMING.fullmatch(text))}
    first = [f"{', '.join(renamed.values())} = {', '.join(renamed)}\n"] if renamed else []
    imports = [f"{line}\n" for name, line in _IMPORTS.items() if name in renamed]
    return first + imports + [text for text in body if not _RENAMING.fullmatch(text)]


def _is_watched() -> bool:
    """Whether something wants to see each op, or to change it."""
    return bool(
        _native.is_recording()
        or _torchscript.is_tracing()
        or torch._C._is_any_autocast_enabled()
        or torch._C._len_torch_dispatch_stack()
        or is_transformed()
    )


def is_transformed() -> bool:
    """Whether the call is inside a transform of torch.func, or carries tangents."""
    return torch._C._are_functorch_transforms_active() or _is_in_forward_mode()


def _is_in_forward_mode() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def _lacks_derivatives(graph: fx.Graph) -> bool:
    """For oneDNN's ops, torch would give zeros."""
    return any(
        isinstance(node.target, torch._ops.OpOverload) and _native.is_kernel(node.target._schema.name)
        for node in graph.nodes
    )


def _refuse(_: object = None) -> None:
    raise Error("The fused model is for inference: its kernels have no derivatives.", "Differentiate the model itself.")


def _warn(_: object = None) -> None:
    warnings.warn(
        "The fused model is for inference. Its derivatives are wrong where the model uses no_grad, .data or an "
        "autograd.Function. Differentiate the model itself.",
        stacklevel=2,
    )


def _on_derivative(result: Any, react: Callable[..., None]) -> Any:
    if _is_in_forward_mode():
        react()
    for leaf in pytree.tree_leaves(result):
        if isinstance(leaf, Tensor) and leaf.grad_fn is not None:
            leaf.register_hook(react)  # type: ignore[no-untyped-call]
    return result


def _is_plain(value: Any) -> bool:
    if isinstance(value, Tensor):
        return type(value) in (Tensor, nn.Parameter) and not (value.requires_grad and torch.is_grad_enabled())
    if isinstance(value, (tuple, list, Mapping)):
        return all(map(_is_plain, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, fx.Proxy)


@dataclasses.dataclass(frozen=True)
class _Place:
    place: int


@dataclasses.dataclass(frozen=True)
class _Operator:
    path: str  #: Under torch.ops.


def _stored(target: Any) -> Any:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return _Operator(f"{target.namespace}.{target.__name__}")
    return _Operator(str(target)) if isinstance(target, torch._ops.OpOverload) else target


def _whole(value: Any) -> Any:
    if not isinstance(value, fx.GraphModule) or isinstance(value, FusedModule):
        return value
    graph = fx.Graph()
    graph.output(graph.graph_copy(value.graph, {}))
    return FusedModule(value, graph)


def _steps_of(graph: fx.Graph) -> Steps:
    places: dict[fx.Node, Any] = {node: _Place(place) for place, node in enumerate(graph.nodes)}
    return [
        (node.op, _stored(node.target), node.name, *fx.node.map_arg((node.args, node.kwargs), places.__getitem__))
        for node in places
    ]


def _graph_of(steps: Steps) -> fx.Graph:
    graph = new_graph()
    nodes: list[fx.Node] = []
    for op, stored, name, *arguments in steps:
        args, kwargs = fx.node.map_aggregate(
            tuple(arguments), lambda each: nodes[each.place] if isinstance(each, _Place) else each
        )
        target = operator.attrgetter(stored.path)(torch.ops) if isinstance(stored, _Operator) else stored
        nodes.append(graph.create_node(op, target, args, kwargs, name))
    return graph


def rebuild(held: dict[str, Any], steps: Steps, fast: Steps | None = None) -> nn.Module:
    module: FusedModule = FusedModule(held, _graph_of(steps), "Fused").eval()
    return module.speed_up(_graph_of(fast)) if fast else module
