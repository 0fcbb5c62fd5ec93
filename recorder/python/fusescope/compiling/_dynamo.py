"""What Dynamo says of a graph. The private names that this takes are read here, and nowhere else."""

import dataclasses
import enum
import operator
import re

import torch
from torch import Tensor, fx, nn

from ..fusing._sizes import leaves_of, name_of, noted, squeezed_by_values
from ..fusing._steps import TRANSFORMED, has_transforms

_NOISE = {"L", "G", "self", "fn", "getattr", "_modules", "_parameters", "_buffers", "_orig_mod", "__dict__"}


class Role(enum.Enum):
    INPUT = enum.auto()  #: It may be anything in the next call.
    WEIGHT = enum.auto()  #: A tensor that a module holds.
    SETTING = enum.auto()  #: A number that a module holds, such as an eps, wrapped in a new tensor for each call.


@dataclasses.dataclass
class Placeholder:
    node: fx.Node
    name: str
    role: Role
    is_buffer: bool


def placeholders_of(graph: fx.Graph) -> list[Placeholder]:
    """Call it while the graph is being compiled: Dynamo forgets their sources afterwards."""
    found = []
    for node in graph.find_nodes(op="placeholder"):
        argument = node.meta.get("grapharg")
        source = getattr(argument, "source", None)
        name, kind = (_read(source, each) for each in ("name", "guard_source"))
        role = Role.INPUT
        if isinstance(noted(node), Tensor) and ("NN_MODULE" in str(kind) or isinstance(noted(node), nn.Parameter)):
            is_wrapped = getattr(argument, "pass_arg_as_tensor", False)
            role = Role.WEIGHT if not is_wrapped else Role.SETTING if noted(node).dim() == 0 else Role.INPUT
        found.append(Placeholder(node, path_of(str(name or node.name)) or node.name, role, "._buffers[" in str(name)))
    return found


def path_of(source: str) -> str:
    """From "L['self']._modules['blocks'][0].fc" to "blocks.0.fc"."""
    return ".".join(word for word in re.findall(r"\w+", source) if word not in _NOISE)


def obstacle_in(graph: fx.Graph) -> str | None:
    """Why the graph must run as it is, if it must."""
    steps = [node for node in graph.nodes if node.op.startswith("call")]
    if any(getattr(leaf, "grad_fn", None) is not None for node in steps for leaf in leaves_of(noted(node))):
        return "It needs gradients, and fusions are verified for inference only. Call it under torch.no_grad()."
    if torch._C._is_any_autocast_enabled():
        return "It runs under autocast. Convert the model to that dtype instead."
    if any("c10d" in str(node.target) for node in steps):
        return "It talks to other ranks, so it cannot be run again to verify it."
    if any(name_of(node) == "set_" for node in steps):
        return "It gives a tensor other data, as 'x.data = y' does."
    if any(map(squeezed_by_values, steps)):
        return "It squeezes an axis whose size follows from values, so its tensors' ranks may differ in another call."
    return f"It {TRANSFORMED}." if has_transforms(graph) else None


def mend_powers(module: fx.GraphModule) -> None:
    """fx writes `(-1) ** n` into its code as `-1 ** n`, which is always negative. It writes `pow(-1, n)` as it is."""
    for each in [each for each in module.modules() if isinstance(each, fx.GraphModule)]:
        powers = each.graph.find_nodes(op="call_function", target=operator.pow)
        if negative := [node for node in powers if repr(node.args[0]).startswith("-")]:
            for node in negative:
                node.target = pow
            each.recompile()


def _read(source: object, name: str) -> object:
    value = getattr(source, name, None)
    return value() if callable(value) else value  # A method before torch 2.10.
