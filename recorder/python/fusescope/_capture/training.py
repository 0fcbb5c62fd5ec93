"""What the native recorder cannot see of a training step by itself."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .. import _tree
from .._errors import Error
from .._native import Origin, Session, Use

#: Autograd's nodes that can run again and again, since they keep nothing that a backward pass frees.
_VIEW = re.compile(
    r"(T|Transpose|Permute|View|UnsafeView|ReshapeAlias|AsStrided|ViewAsReal|ViewAsComplex|Select|Slice|Split|"
    r"SplitWithSizes|Unbind|Diagonal|Unfold|Expand|Squeeze|Unsqueeze|Alias|ToCopy|Clone|Cat|Stack)Backward\d"
)


def run_backward(session: Session, result: Any, inputs: Iterable[Any]) -> None:
    """From the result's `loss`, or else from the sum of its tensors. That sum is no op of the model's.

    Autograd's nodes from before the pass are the caller's, who may still need them. So it stops short of those,
    except for views and copies that made none of the `inputs`, such as a transposed weight that the model keeps.
    """
    loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
    plain = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, Tensor)]  # Without a cache's.
    outputs = [loss] if isinstance(loss, Tensor) else plain or [tensor for _, tensor in _tree.outputs_of(result)]
    if not (roots := [output for output in outputs if output.requires_grad]):
        raise Error(
            "No output requires a gradient, so there is no backward pass.",
            "Unfreeze a parameter, and call the model outside torch.no_grad() and torch.inference_mode().",
            code="options",
        )
    if loss is None and hasattr(result, "loss"):
        session.note(
            "The model returned no loss, so the backward pass starts from the sum of its outputs, and real training "
            "takes more memory. Give the model its labels, as with --input labels=SHAPE:long. "
            "A contrastive model may take --kwarg return_loss=True instead."
        )
    session.pause()
    seeds = [torch.ones((), dtype=root.dtype, device=root.device).expand(root.shape) for root in roots]
    session.resume()
    for seed in seeds:
        session.declare_tensor(seed, Origin.HELD, "ones", None)
    given = {each.grad_fn for each in inputs if isinstance(each, Tensor)}

    def is_callers(node: Any) -> bool:
        return session.is_older(node) and (node in given or not _VIEW.fullmatch(node.name()))

    own = _nodes_behind([root.grad_fn for root in roots], is_callers)
    if older := list(filter(is_callers, own)):
        leaves = [node for node in own if hasattr(node, "variable")]
        is_crossed = not leaves or not _nodes_behind(older).isdisjoint(leaves)
        if any(hasattr(node, "variable") for node in _nodes_behind({*older} - given) - own):
            session.note(
                "The backward pass stops at a tensor that the model computed earlier and kept. The parameters that "
                "this came from get no gradient through it. To follow it, watch your own step with a Recorder."
            )
        if leaves and any(node.name() == "CheckpointFunctionBackward" for node in own):
            raise Error(
                "A reentrant checkpoint cannot stop its backward pass at a tensor that has an autograd history.",
                "Pass x.detach().requires_grad_(), or watch your own step with fusescope.Recorder.",
                code="options",
            )
        torch.autograd.backward(
            roots, seeds, retain_graph=is_crossed, inputs=[node.variable for node in leaves] or None
        )
    else:
        torch.autograd.backward(roots, seeds)


def _nodes_behind(starts: Iterable[Any], stops: Callable[[Any], bool] = lambda _: False) -> set[Any]:
    """With the starts. A node that `stops` is listed, but not followed."""
    pending = [node for node in starts if node is not None]
    nodes = set(pending)
    while pending:
        if not stops(last := pending.pop()):
            inputs = {node for node, _ in last.next_functions if node is not None} - nodes
            nodes |= inputs
            pending += inputs
    return nodes


def tell_gradients(session: Session, models: Iterable[nn.Module]) -> None:
    for model in models:
        for name, parameter in model.named_parameters():
            if parameter.is_leaf and parameter.grad is not None:
                session.declare_tensor(parameter.grad, Origin.HELD, f"{_tree.plain(name)}.grad", None)
                session.set_use(parameter.grad, Use.GRADIENT)


@contextlib.contextmanager
def told_before_hooks(session: Session, models: Iterable[nn.Module]) -> Iterator[None]:
    """A hook that runs once a gradient is complete may clip it, or step and drop it."""
    parameters = [each for model in models for each in model.parameters()]
    tables: list[Any] = [each._post_accumulate_grad_hooks for each in parameters if each._post_accumulate_grad_hooks]
    for hooks in tables:
        theirs = dict(hooks)
        hooks.clear()  # torch reads it as a plain dict, which move_to_end() does not reorder.
        hooks.update({session: lambda parameter: session.note_gradient(parameter, True)} | theirs)
    try:
        yield
    finally:
        for hooks in tables:
            del hooks[session]


def tell_saved(session: Session, outputs: Iterable[Tensor]) -> None:
    """Walks autograd's graph. Hooks on saved tensors would switch off checkpointing's, and the model's own."""
    for node in sorted(_nodes_behind(output.grad_fn for output in outputs), key=lambda each: each._sequence_nr()):
        kind: type = type(node)
        for name in _saved_names(kind):
            with contextlib.suppress(RuntimeError):  # An earlier backward pass has freed it.
                for tensor in _tensors_in(getattr(node, name)):
                    session.set_saved(tensor, node._sequence_nr())


@functools.cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def _tensors_in(saved: Any) -> Iterator[Tensor]:
    if isinstance(saved, Tensor):
        yield saved
    elif isinstance(saved, (tuple, list)):
        for each in saved:
            yield from _tensors_in(each)
    elif isinstance(saved, torch._C._autograd.SavedTensor):
        unpack = getattr(saved, "unpack_hook", None)
        yield from _tensors_in(getattr(saved, "data", None))
        for cell in getattr(unpack, "__closure__", None) or ():  # A checkpoint keeps its inputs there instead.
            yield from _tensors_in(getattr(cell.cell_contents, "saved_args", None))
