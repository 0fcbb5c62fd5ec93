"""Tells the recorder what a model's modules and tensors are called."""

from typing import Any

import torch
from torch import Tensor, nn

from . import _tree
from ._native import Origin, Session

_TORCHS_ATTRIBUTES = frozenset(vars(nn.Module()))


class Declarer:
    """Names agree with `named_modules()` and `named_parameters()`: what is shared keeps its first name."""

    def __init__(self, session: Session) -> None:
        #: Held so that the address of a module made during the pass is not reused.
        self.modules: list[nn.Module] = []
        self._session = session
        self._ids: dict[int, int] = {}
        self._paths: dict[int | None, str] = {None: ""}
        self._visited: set[int] = set()

    def declare(self, module: nn.Module, path: str = "", parent: int | None = None) -> None:
        first = len(self.modules)
        self._declare_registered(module, path, parent)
        for each in self.modules[first:]:
            self._declare_unregistered(each)

    def adopt(self, module: nn.Module, parent: int | None) -> None:
        """Declares a module that was called although the model does not hold it."""
        self.declare(module, _join(self._paths.get(parent, ""), f"<{type(module).__name__}>"), parent)

    def forget(self) -> None:
        self.modules.clear()

    def _declare_registered(self, module: nn.Module, path: str, parent: int | None) -> None:
        if id(module) in self._ids:
            return
        scripted = isinstance(module, torch.jit.ScriptModule)
        name = str(module.original_name) if scripted else type(module).__name__
        own = self._session.declare_module(module, _tree.plain(path), name, parent, _is_training(module), scripted)
        self._ids[id(module)] = own
        self._paths[own] = path
        self.modules.append(module)
        tables: dict[Origin, Any] = {Origin.PARAMETER: module._parameters, Origin.BUFFER: module._buffers}
        for origin, table in tables.items():
            for key, tensor in table.items():
                if tensor is not None:
                    self._session.declare_tensor(tensor, origin, _tree.plain(_join(path, key)), own)
        for key, child in module._modules.items():
            if child is not None:
                self._declare_registered(child, _join(path, key), own)

    def _declare_unregistered(self, module: nn.Module) -> None:
        """Tensors and modules in plain attributes, lists and dicts."""
        if isinstance(module, torch.jit.ScriptModule):
            return  # Its attributes are the machinery of the wrapper.
        own = self._ids[id(module)]
        for key in [
            key
            for key, value in vars(module).items()
            if key not in _TORCHS_ATTRIBUTES and type(value) not in _tree.ATOMS
        ]:
            for name, found in _tree.leaves(vars(module)[key], _join(self._paths[own], key), self._visited):
                if isinstance(found, Tensor):
                    origin = Origin.PARAMETER if isinstance(found, nn.Parameter) else Origin.HELD
                    self._session.declare_tensor(found, origin, name, own)
                elif isinstance(found, nn.Module):
                    self.declare(found, name, own)


def _is_training(module: nn.Module) -> bool:
    return bool(getattr(module, "training", False))  # A frozen TorchScript module has no mode.


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
