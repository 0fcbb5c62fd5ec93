"""Runs a graph that torch made, node by node, announcing the layer and the line that each node came from."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._native import Origin, Session
from .watch import is_internal

_FRAME = re.compile(r'File "(.*)", line (\d+)')

#: Is given a node, its operands' values, and a function that runs it. Returns the node's value.
Observer = Callable[[fx.Node, list[Any], Callable[[], Any]], Any]


class GraphRunner:
    """Layers that ran no op are not in the graph."""

    def __init__(self, session: Session, module: fx.GraphModule, title: str, path_of: Callable[[str], str]) -> None:
        """`path_of` turns torch's name for a layer into its path, which is empty for the model itself."""
        self._session, self._module, self._path_of = session, module, path_of
        self._layers: dict[str, int] = {}
        self._keys: list[object] = []
        self._open: list[str] = []
        types = {"": title}
        for part in module.modules():
            for node in part.graph.nodes if isinstance(part, fx.GraphModule) else ():
                for name, kind in (node.meta.get("nn_module_stack") or {}).values():
                    if path_of(name) or not name:
                        types[path_of(name)] = getattr(kind, "__name__", str(kind).rpartition(".")[2])
        for path, kind in types.items():
            self._keys.append(object())
            self._layers[path] = session.declare_module(self._keys[-1], path, kind, None, False, False)

    def declare(self, tensor: Tensor, origin: Origin, name: str) -> None:
        path = self._path_of(name) or name
        self._session.declare_tensor(tensor, origin, path, self._layers.get(path.rpartition(".")[0]))

    def run(self, graph: fx.Graph, values: Sequence[Any], observer: Observer | None = None) -> Any:
        self._session.enter_layer(self._layers[""])
        results = _Interpreter(self._module, graph, self, observer).run(*values, enable_io_processing=False)
        self._move_to([])
        self._session.leave_layer()
        return results

    def announce(self, node: fx.Node) -> None:
        # A key tells a module's calls apart: "relu", "relu@1".
        stack = (node.meta.get("nn_module_stack") or {}).items()
        calls = [(key, self._path_of(name)) for key, (name, _) in stack if not key.startswith("_empty_")]
        if stack or "example_value" in node.meta:  # Dynamo gives none to the steps of the outermost function.
            self._move_to([(key, path) for key, path in calls if path])
        frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
        ours = [frame for frame in frames if not is_internal(frame[0]) and "-packages/torch/" not in frame[0]]
        self._session.fix_site(ours[-1] if ours else None)

    def _move_to(self, calls: list[tuple[str, str]]) -> None:
        keys = [key for key, _ in calls]
        while self._open != keys[: len(self._open)]:
            self._open.pop()
            self._session.leave_layer()
        for key, path in calls[len(self._open) :]:
            self._open.append(key)
            self._session.enter_layer(self._layers[path])


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, graph: fx.Graph, runner: GraphRunner, observer: Observer | None) -> None:
        super().__init__(module, graph=graph)
        self.extra_traceback = False
        self._runner, self._observer = runner, observer

    def run_node(self, n: fx.Node) -> Any:
        if n.op.startswith("call"):
            self._runner.announce(n)
        run = super().run_node
        if self._observer is None:
            result = run(n)
        else:
            result = self._observer(n, [self.env[each] for each in n.all_input_nodes], lambda: run(n))
        # The bodies of `cond`, `no_grad` and `autocast` are graphs too. Dynamo's ops want theirs as modules.
        if isinstance(result, fx.GraphModule) and not any("example_value" in user.meta for user in n.users):
            return _Interpreter(result, result.graph, self._runner, None).run
        return result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.higher_order.cond:
            condition, if_true, if_false, operands = args
            return (if_true if condition else if_false)(*operands)
        return super().call_function(target, args, kwargs)
