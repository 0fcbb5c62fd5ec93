"""What a fused module checks as it runs. Pickled modules name these functions, so none may move."""

from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from .._tree import is_strided

ANY_CALL = 'torch.compile(model, backend="fusescope") takes every call.'
#: The truth that an op hands to Python, as a tensor.
_TRUTHS: dict[str, Any] = {
    "equal": lambda a, b: (a == b).all(),
    "allclose": lambda *operands: torch.isclose(*operands).all(),
    "is_nonzero": Tensor.bool,
    "is_coalesced": Tensor.is_coalesced,
    "item": Tensor.bool,
    "_local_scalar_dense": Tensor.bool,
}


def require(holds: Any, cause: str) -> None:
    """For a condition on sizes."""
    if torch.compiler.is_exporting():
        torch._assert_scalar(holds, cause)
    elif not holds:
        raise Error(cause, ANY_CALL)


def negated(truth: Any) -> Any:
    """`torch.sym_not`, which Dynamo cannot trace once the sizes are plain numbers."""
    return torch.sym_not(truth) if isinstance(truth, torch.SymBool) else not truth  # type: ignore[no-untyped-call]


def require_branch(op: str, operands: list[Any], taken: bool, cause: str) -> None:
    if not torch.compiler.is_exporting():
        require(bool(_TRUTHS[op](*operands) if len(operands) == 1 else getattr(torch, op)(*operands)) == taken, cause)
    elif op == "is_coalesced":
        raise Error("The model asks whether a sparse tensor is coalesced, which a file cannot check.")
    elif op == "equal" and operands[0].shape != operands[1].shape:
        return  # They differ in every call, as they did.
    else:  # On the CPU, since a failed assertion on a GPU ends every later use of it.
        torch._assert_async((_TRUTHS[op](*operands) == taken).cpu(), cause)


def require_shape(tensor: Tensor, shape: list[int], cause: str) -> None:
    if torch.compiler.is_exporting() and seems_empty(tensor):
        raise Error("The model takes a sparse tensor's entries out of it, and a file cannot check how many they are.")
    require(tensor.dim() == len(shape), cause)
    for axis, expected in enumerate(shape):  # A nested tensor has no `shape`.
        require(tensor.size(axis) == expected, cause)


def seems_empty(tensor: Tensor) -> bool:
    """As the values of any sparse tensor do under torch.export."""
    return not tensor.is_nested and any(type(size) is int and size == 0 for size in tensor.shape)


def require_dtype(tensor: Tensor, dtype: torch.dtype) -> None:
    """A file of torch.export checks the shapes of its inputs, and no more. A module's guard checks the rest."""
    if torch.compiler.is_exporting():
        torch._assert_tensor_metadata(tensor, dtype=dtype)


def require_more_than_one(size: Any, cause: str) -> None:
    """As an op on a tensor when exporting, since torch takes it for granted of a size, and would drop the check."""
    if torch.compiler.is_exporting():
        torch._assert_async(torch.scalar_tensor(size) != 1, cause)
    else:
        require(size != 1, cause)


def require_order(tensor: Tensor, order: list[int] | None, strides: list[int], cause: str) -> None:
    """That its axes lie in memory in this order, with no gaps or, without an order, that it has these strides."""
    if order is None:
        if torch.compiler.is_exporting():
            raise Error("The model depends on the strides of an input that has gaps, which a file cannot check.")
        require(list(tensor.stride()) == strides, cause)
    elif torch.compiler.is_exporting():  # A file cannot assert strides, but these two views raise for any others.
        torch._assert_async(tensor.permute(order).view(-1).view(torch.uint8)[:1].sum().cpu() >= 0, cause)
    else:
        require(tensor.permute(order).is_contiguous(), cause)


def overlap(written: list[Tensor], tensors: list[Tensor]) -> bool:
    """Whether a write to one of `written`, which are among `tensors`, may reach another of those."""
    spans = [_span(each) for each in tensors] if written else []
    return any(sum(low < end and start < high for start, end in spans) > 1 for low, high in map(_span, written))


def _span(tensor: Tensor) -> tuple[int, int]:
    if not is_strided(tensor) or not tensor.numel():
        return 0, 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
