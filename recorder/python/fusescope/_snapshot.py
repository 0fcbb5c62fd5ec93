"""Puts back the Python side of what a pass changed. The native recorder restores tensors' memory."""

import collections
import functools
import operator
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import _tree

_MUTABLE = (dict, collections.OrderedDict, list, set, collections.deque)
_LARGEST_ARRAY = 2**28


class Snapshot:
    """Remembers attributes, containers, hooks, modes, tensors' shapes and random states, by reference.

    A module has a dozen containers, nearly all empty, so this keeps flat lists and makes few objects.
    """

    def __init__(self, *roots: object) -> None:
        self._visited: dict[int, object] = {}
        self._empty: list[Any] = []
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Tensor, Tensor, bool, bool, Tensor | None, int | None]] = []
        self._undo: list[Callable[[], object]] = []
        pending: list[tuple[Iterable[Any], int]] = [(roots, 0)]
        while pending:
            values, depth = pending.pop()
            for value in values:
                if type(value) in _tree.ATOMS:
                    continue
                if type(value) in _MUTABLE and not value:
                    self._empty.append(value)
                elif id(value) not in self._visited:
                    self._visited[id(value)] = value
                    parts, inner = self._save(value, depth)
                    if inner <= _tree.MAX_OBJECT_DEPTH:
                        pending.append((parts, inner))
        self._remember(random.setstate, random.getstate())
        self._remember(np.random.set_state, np.random.get_state())
        self._remember(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            self._remember(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        for container in filter(None, self._empty):
            container.clear()
        for container, content in self._containers:
            _restore_container(container, content)
        with torch.no_grad():
            for state in self._tensors:
                _restore_tensor(*state)
        for undo in self._undo:
            undo()

    def _save(self, value: Any, depth: int) -> tuple[Iterable[Any], int]:
        """Returns the parts that need saving in turn, and how many objects deep in a module they are."""
        if isinstance(value, dict):
            self._containers.append((value, content := dict(value)))
            return content.values(), depth
        if isinstance(value, nn.Module):
            if isinstance(value, torch.jit.ScriptModule):
                return [*value.parameters(), *value.buffers()], 0
            # A lazy module stays initialised, as after any first call.
            return (value.children(), 0) if _tree.is_lazy(value) else self._save(vars(value), 0)
        if isinstance(value, Tensor):
            self._save_tensor(value)
        elif isinstance(value, _MUTABLE):
            self._containers.append((value, items := list(value)))
            return items, depth
        elif not self._save_opaque(value) and _tree.is_open(value):
            if isinstance(attributes := getattr(value, "__dict__", None), dict):
                self._save(attributes, depth)
            return [part for _, part in _tree.parts_of(value)], depth + (not _tree.is_container(value))
        return (), depth

    def _save_tensor(self, tensor: Tensor) -> None:
        if type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided and not tensor.is_nested:
            leaf, version = tensor.is_leaf, None if tensor.is_inference() else tensor._version
            self._tensors.append(
                (tensor, tensor.data, leaf, tensor.requires_grad, tensor.grad if leaf else None, version)
            )

    def _save_opaque(self, value: Any) -> bool:
        """Random generators, and arrays that are not so large that a copy would cost."""
        if isinstance(value, (torch.Generator, np.random.RandomState)):
            self._remember(value.set_state, value.get_state())
        elif isinstance(value, np.random.Generator):
            self._remember(functools.partial(setattr, value.bit_generator, "state"), value.bit_generator.state)
        elif type(value) is random.Random:
            self._remember(value.setstate, value.getstate())
        elif type(value) is np.ndarray and value.flags.writeable and value.nbytes <= _LARGEST_ARRAY:
            self._remember(functools.partial(np.copyto, value), value.copy())
        else:
            return False
        return True

    def _remember(self, restore: Callable[[Any], object], state: object) -> None:
        self._undo.append(functools.partial(restore, state))


def _restore_container(container: Any, content: Any) -> None:
    is_dict = isinstance(content, dict)
    unchanged = len(container) == len(content) and all(map(operator.is_, container, content))
    if unchanged and (not is_dict or all(map(operator.is_, container.values(), content.values()))):
        return
    container.clear()
    if is_dict:
        for key, value in content.items():  # Not update(), which Hugging Face's outputs forbid.
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(content)


def _restore_tensor(
    tensor: Tensor, data: Tensor, was_leaf: bool, required_grad: bool, gradient: Tensor | None, version: int | None
) -> None:
    """Undoes `resize_`, `unsqueeze_` and `x.data = y`, gradients, and the history that an in-place op adds."""
    if _geometry(tensor) != _geometry(data):
        tensor.data = data
    if was_leaf and not tensor.is_leaf and not tensor._is_view():
        tensor.detach_()
    if tensor.is_leaf:
        if tensor.requires_grad != required_grad:
            tensor.requires_grad_(required_grad)
        if tensor.grad is not gradient:
            tensor.grad = gradient
    if version is not None and tensor._version != version:
        torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def _geometry(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
