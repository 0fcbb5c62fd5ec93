"""Runs a torch.export program node by node, announcing the layers that each node came from."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .._native import Origin, Session
from .watch import is_internal

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_ORIGINS = {InputKind.PARAMETER: Origin.PARAMETER, InputKind.BUFFER: Origin.BUFFER}


class ExportedModel:
    """Call it as the original model. Layers that ran no op are not in the program."""

    def __init__(self, program: torch.export.ExportedProgram, session: Session) -> None:
        self._program = program
        self._session = session
        self._modules: dict[str, int] = {}
        self._keys: list[object] = []
        self._open: list[str] = []
        self._state: dict[str, Any] = {**program.state_dict, **program.constants}
        self._declare()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        program = self._program
        expected = program.example_inputs[1] if program.example_inputs else kwargs
        given = pytree.tree_leaves((args, {name: kwargs[name] for name in expected if name in kwargs}))
        specs = program.graph_signature.input_specs
        if len(given) != len(program.graph_signature.user_inputs):
            raise TypeError(f"The program takes these inputs: {program.graph_signature.user_inputs}")
        values = [given.pop(0) if spec.target is None else self._state[spec.target] for spec in specs]
        for node, value in zip(program.graph.find_nodes(op="placeholder"), values, strict=True):
            _check_shape(node, value)

        self._session.enter_layer(self._modules[""])
        results = self._runner(program.graph_module)(*values)
        self._move_to([])
        kinds = (spec.kind for spec in program.graph_signature.output_specs)
        outputs = [value for kind, value in zip(kinds, results, strict=True) if kind == OutputKind.USER_OUTPUT]
        try:
            return pytree.tree_unflatten(outputs, program.call_spec.out_spec)
        except (NotImplementedError, TypeError, ValueError):  # Its class is not importable here.
            return outputs

    def _declare(self) -> None:
        types = {"": "ExportedProgram"}
        for module in self._program.graph_module.modules():
            for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
                for path, kind in (node.meta.get("nn_module_stack") or {}).values():
                    types[path] = str(kind).rpartition(".")[2]
        for path, kind in types.items():
            self._keys.append(object())
            self._modules[path] = self._session.declare_module(self._keys[-1], path, kind, None, False, False)
        for spec in self._program.graph_signature.input_specs:
            if spec.target is not None and isinstance(tensor := self._state[spec.target], Tensor):
                owner = self._modules.get(spec.target.rpartition(".")[0])
                self._session.declare_tensor(tensor, _ORIGINS.get(spec.kind, Origin.HELD), spec.target, owner)

    def _runner(self, module: fx.GraphModule) -> Callable[..., Any]:
        return _Interpreter(module, self).run

    def announce(self, node: fx.Node) -> None:
        if stack := node.meta.get("nn_module_stack"):
            # A key tells a module's calls apart: "relu", "relu@1".
            calls = [(key, path) for key, (path, _) in stack.items() if path and not key.startswith("_empty_")]
            self._move_to(calls)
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
            self._session.enter_layer(self._modules[path])


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, model: ExportedModel) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._model = model

    def run_node(self, n: fx.Node) -> Any:
        if n.op == "call_function":
            self._model.announce(n)
        result = super().run_node(n)
        # The bodies of `cond`, `no_grad` and `autocast` are graphs too.
        return _Interpreter(result, self._model).run if isinstance(result, fx.GraphModule) else result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.higher_order.cond:
            condition, if_true, if_false, operands = args
            return (if_true if condition else if_false)(*operands)
        return super().call_function(target, args, kwargs)


def _check_shape(node: fx.Node, value: object) -> None:
    """A program is only right for the sizes that it was exported with, and does not check them itself."""
    example = node.meta.get("val")
    if not isinstance(example, Tensor) or not isinstance(value, Tensor):
        return
    sizes = [size if isinstance(size, int) else "any" for size in example.shape]
    if len(sizes) != value.dim() or any(size not in ("any", got) for size, got in zip(sizes, value.shape, strict=True)):
        wanted, given = ("x".join(map(str, shape)) for shape in (sizes, value.shape))
        raise ValueError(f"The program was exported for '{node.name}' of shape {wanted}, and was given {given}.")
