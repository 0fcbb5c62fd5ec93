"""Puts back the Python side of what a pass changed. The native recorder restores tensors' memory."""

import collections
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import _tree


class Snapshot:
    """Remembers attributes, containers, hooks, modes, tensors' shapes and random states, by reference."""

    def __init__(self, *roots: object) -> None:
        self._undo: list[Callable[[], object]] = []
        self._visited: dict[int, object] = {}
        pending: list[tuple[object, int]] = [(root, 0) for root in roots]
        while pending:
            value, depth = pending.pop()
            if id(value) not in self._visited and depth <= _tree.MAX_OBJECT_DEPTH:
                self._visited[id(value)] = value
                inner = 0 if isinstance(value, nn.Module) else depth + (not _tree.is_container(value))
                pending.extend((part, inner) for part in self._save(value))
        self._save_random_states()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        with torch.no_grad():
            for undo in self._undo:
                undo()
        self._undo.clear()  # They refer to this object, and would keep the tensors alive in a cycle.
        self._visited.clear()

    def _save(self, value: Any) -> list[Any]:
        """Returns the parts that need saving in turn."""
        if isinstance(value, Tensor):
            self._save_tensor(value)
            return []
        if self._save_opaque(value):
            return []
        if isinstance(value, torch.jit.ScriptModule):
            return [*value.parameters(), *value.buffers()]
        if isinstance(value, nn.Module) and _tree.is_lazy(value):
            return list(value.children())  # It stays initialised, as after any first call.
        if isinstance(value, dict):
            self._save_dict(value)
        elif isinstance(value, (list, set, collections.deque)):
            self._save_collection(value)
        elif _tree.is_open(value) and isinstance(getattr(value, "__dict__", None), dict):
            self._save_dict(vars(value))
        return [part for _, part in _tree.parts_of(value)]

    def _save_opaque(self, value: Any) -> bool:
        """Random generators, and arrays that are not so large that a copy would cost."""
        if isinstance(value, (torch.Generator, np.random.RandomState)):
            self._remember(value.set_state, value.get_state())
        elif isinstance(value, np.random.Generator):
            self._remember(lambda state: setattr(value.bit_generator, "state", state), value.bit_generator.state)
        elif type(value) is random.Random:
            self._remember(value.setstate, value.getstate())
        elif type(value) is np.ndarray and value.flags.writeable and value.nbytes <= 2**28:
            self._remember(lambda copy: np.copyto(value, copy), value.copy())
        else:
            return False
        return True

    def _remember[T](self, restore: Callable[[T], object], state: T) -> None:
        self._undo.append(lambda: restore(state))

    def _save_dict(self, table: dict[Any, Any]) -> None:
        def restore(items: list[tuple[Any, Any]]) -> None:
            if len(table) != len(items) or any(table.get(key, self) is not value for key, value in items):
                table.clear()
                for key, value in items:
                    table[key] = value

        self._remember(restore, list(table.items()))

    def _save_collection(self, collection: Any) -> None:
        def restore(items: list[Any]) -> None:
            if len(collection) != len(items) or any(a is not b for a, b in zip(collection, items, strict=True)):
                collection.clear()
                (collection.update if isinstance(collection, set) else collection.extend)(items)

        self._remember(restore, list(collection))

    def _save_tensor(self, tensor: Tensor) -> None:
        """For `resize_`, `unsqueeze_` and `x.data = y`, and for gradients and the history that an in-place op adds."""
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided or tensor.is_nested:
            return
        was_leaf, required_grad = tensor.is_leaf, tensor.requires_grad
        gradient = tensor.grad if was_leaf else None
        version = None if tensor.is_inference() else tensor._version

        def restore(data: Tensor) -> None:
            if _geometry(tensor) != _geometry(data):
                tensor.data = data
            if was_leaf and not tensor.is_leaf and not tensor._is_view():
                tensor.detach_()
            if tensor.is_leaf and tensor.requires_grad != required_grad:
                tensor.requires_grad_(required_grad)
            if tensor.is_leaf and tensor.grad is not gradient:
                tensor.grad = gradient
            if version is not None and tensor._version != version:
                torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))

        self._remember(restore, tensor.data)

    def _save_random_states(self) -> None:
        self._remember(random.setstate, random.getstate())
        self._remember(torch.set_rng_state, torch.get_rng_state())
        self._remember(np.random.set_state, np.random.get_state())
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            self._remember(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())


def _geometry(tensor: Tensor) -> tuple[object, ...]:
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
