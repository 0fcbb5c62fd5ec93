"""Puts back the Python side of what a pass changed. The native recorder restores tensors' memory."""

import functools
import operator
import pickle
import random
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import _devices, _native, _torchscript, _tree

_LARGEST_ARRAY = 2**28


class Snapshot:
    """Remembers attributes, containers, hooks, modes, tensors' shapes and random states, by reference.

    The native keeper walks through modules, dicts, lists and tensors, and hands anything else to `_save`.
    """

    def __init__(self, *roots: object, rewinds: bool = True) -> None:
        """A bound method stands for its object. Unless it `rewinds`, the process's own generators are left alone."""
        roots = tuple(map(_torchscript.owner_of, roots))
        #: Once it has ended, the attributes and keys that it put back. An item of a list or a set is "".
        self.changed: list[str] = []
        self._containers: list[tuple[Any, Any]] = []
        self._undo: list[Callable[[], object]] = []
        self._generators: list[tuple[Callable[[], object], object]] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._scripts: list[_native.ScriptState] = []
        self._keeper = _native.Keeper(_tree.KINDS, roots, self._save)
        if rewinds:
            self._remember_generator(random.getstate, random.setstate)
            self._remember_generator(np.random.get_state, np.random.set_state)
            self._remember(_devices.set_random_states, _devices.random_states())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for container, content in self.containers():
            self.changed += _restore_container(container, content)
        for script in self._scripts:
            self.changed += script.restore()
        with torch.no_grad():
            self._keeper.restore_composites()
            for state in self._keeper.changed_tensors():
                self.changed += _restore_tensor(*state)
        for undo in self._undo:
            undo()

    def has_drawn(self) -> bool:
        """Whether a generator of Python or NumPy has moved."""
        return any(pickle.dumps(state_of()) != pickle.dumps(state) for state_of, state in self._generators)

    def has_written_array(self) -> bool:
        return any(array.tobytes() != before.tobytes() for array, before in self._arrays)

    def containers(self) -> list[tuple[Any, Any]]:
        """Those that may have changed, each with what it held."""
        return [*self._keeper.changed_containers(), *self._containers]

    def _save(self, value: Any, depth: int) -> tuple[Iterable[Any], int]:
        """Returns the parts that need saving in turn, and how many objects deep in a module they are."""
        if _tree.is_dead(value):
            return (), depth
        if _tree.is_borrowed(value):
            return [vars(value)], 0
        if isinstance(value, dict):
            self._containers.append((value, content := dict(value)))
            return content.values(), depth
        if _torchscript.is_script(value):
            self._scripts.append(_native.ScriptState(value._c))
            return [*value.parameters(recurse=False), *value.buffers(recurse=False), *value.children()], 0
        if isinstance(value, nn.Module):  # It is lazy, and stays initialised, as after any first call.
            return value.children(), 0
        if isinstance(value, _tree.MUTABLE):
            self._containers.append((value, items := list(value)))
            return items, depth
        if isinstance(value, Tensor) and value.is_leaf:  # Of a subclass. FSDP gives a shard its gradient by hand.
            self._undo.append(functools.partial(_restore_autograd, value, True, value.requires_grad, value.grad))
        if not self._save_opaque(value) and _tree.is_open(value):
            if isinstance(attributes := getattr(value, "__dict__", None), dict):
                self._save(attributes, depth)
            inner = depth + (not _tree.is_container(value, is_held=True))
            parts = _tree.parts_of(value, is_held=True) if inner <= _tree.MAX_OBJECT_DEPTH else []
            return [part for _, part in parts], inner
        return (), depth

    def _save_opaque(self, value: Any) -> bool:
        """Random generators, and arrays that are not so large that a copy would cost."""
        if isinstance(value, torch.Generator):
            self._remember(value.set_state, value.get_state())
        elif isinstance(value, np.random.RandomState):
            self._remember_generator(value.get_state, value.set_state)
        elif isinstance(value, np.random.Generator):
            bits = value.bit_generator
            self._remember_generator(lambda: bits.state, functools.partial(setattr, bits, "state"))
        elif type(value) is random.Random:
            self._remember_generator(value.getstate, value.setstate)
        elif type(value) is np.ndarray and value.flags.writeable and value.nbytes <= _LARGEST_ARRAY:
            self._arrays.append((value, before := value.copy()))
            self._remember(functools.partial(np.copyto, value), before)
        else:
            return False
        return True

    def _remember_generator(self, state_of: Callable[[], object], restore: Callable[[Any], object]) -> None:
        self._generators.append((state_of, state := state_of()))
        self._remember(restore, state)

    def _remember(self, restore: Callable[[Any], object], state: object) -> None:
        self._undo.append(functools.partial(restore, state))


def _restore_container(container: Any, content: Any) -> list[str]:
    """Returns what had changed."""
    is_dict = isinstance(content, dict)
    unchanged = len(container) == len(content) and all(map(operator.is_, container, content))
    if unchanged and (not is_dict or all(map(operator.is_, container.values(), content.values()))):
        return []
    changed = [str(key) for key in container if content.get(key) is not container[key]] if is_dict else []
    container.clear()
    if is_dict:
        for key, value in content.items():  # Not update(), which Hugging Face's outputs forbid.
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(content)
    return changed or [""]


def _restore_tensor(
    tensor: Tensor, data: Tensor, was_leaf: bool, required_grad: bool, gradient: Tensor | None, version: int | None
) -> list[str]:
    """Undoes `resize_`, `unsqueeze_` and `x.data = y`, gradients, and the history that an in-place op adds."""
    if moved := _geometry(tensor) != _geometry(data):
        tensor.data = data
    _restore_autograd(tensor, was_leaf, required_grad, gradient)
    if version is not None and tensor._version != version:
        torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))
    return ["data"] if moved else []


def _restore_autograd(tensor: Tensor, was_leaf: bool, required_grad: bool, gradient: Tensor | None) -> None:
    if was_leaf and not tensor.is_leaf and not tensor._is_view():
        tensor.detach_()
    if tensor.is_leaf:
        if tensor.requires_grad != required_grad:
            tensor.requires_grad_(required_grad)
        if tensor.grad is not gradient:
            tensor.grad = gradient


def _geometry(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
