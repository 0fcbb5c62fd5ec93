"""Tells the recorder what a model's modules and tensors are called."""

from typing import Any

from torch import Tensor, nn

from .. import _torchscript, _tree
from .._native import Origin, Session
from .sharding import Sharding


class Declarer:
    """Names agree with `named_modules()` and `named_parameters()`: what is shared keeps its first name."""

    def __init__(self, session: Session) -> None:
        #: Held so that the address of a module made during the pass is not reused.
        self.modules: list[nn.Module] = []
        #: Each that has more than plain data in attributes of its own, and one of each class among the rest. A look
        #: at these few finds whatever is compiled or lazy.
        self.distinct: list[nn.Module] = []
        #: Frozen TorchScript modules, each with a copy of itself whose ops are all seen.
        self.frozen: list[tuple[nn.Module, Any]] = []
        self.sharding = Sharding(session)
        self._session = session
        self._visited: set[int] = set()
        self._last_place = 0

    def declare(self, model: nn.Module, path: str = "", parent: int | None = None) -> None:
        self.sharding.declare(model, path)
        self._declare(model, path, parent)

    def _declare(self, module: nn.Module, path: str, parent: int | None) -> None:
        modules, attributes = self._session.declare_registered(_tree.KINDS, module, path, parent)
        self.modules += modules
        holders = {id(holder): holder for holder, *_ in attributes}
        distinct = [
            *holders.values(),
            *{type(each): each for each in modules if id(each) not in holders}.values(),
        ]
        self.distinct += distinct
        if any(map(_torchscript.is_script, distinct)):
            for scripted in filter(_torchscript.is_script, modules):
                copy = self._session.declare_script_child(scripted._c, self._session.module_at(scripted))
                if copy is not None:
                    self.frozen.append((scripted, copy))
        for _, value, place, owner in attributes:  # Tensors and modules in plain attributes, lists and dicts.
            if not _tree.is_dead(value) and isinstance(value, _torchscript.ScriptObject):
                self._session.declare_packed(value)
            for name, found in _tree.leaves(value, place, self._visited, is_held=True):
                if isinstance(found, Tensor):
                    origin = Origin.PARAMETER if isinstance(found, nn.Parameter) else Origin.HELD
                    self._session.declare_tensor(found, origin, name, owner)
                elif isinstance(found, nn.Module):
                    self._declare(found, name, owner)

    def adopt(self, module: nn.Module, parent: int | None) -> None:
        """Declares a module that was called although the model does not hold it."""
        around = "" if parent is None else self._session.path_of(parent)
        self.declare(module, f"{around}{'.' * bool(around)}<{type(module).__name__}>", parent)

    def find_place(self, parameter: nn.Parameter) -> None:
        """For one that was not there at first. Offloading puts a new one into a module for each of its calls."""
        for step in range(count := len(self.modules)):  # Modules mostly run in order.
            module = self.modules[place := (self._last_place + step) % count]
            for key, held in module._parameters.items():
                if held is parameter:
                    path = self._session.path_of(self._session.module_at(module))
                    self._session.stand_in(parameter, f"{path}{'.' * bool(path)}{_tree.plain(key)}")
                    self._last_place = place
                    return

    def forget(self) -> None:
        self.modules.clear()
        self.distinct.clear()
        self.frozen.clear()
