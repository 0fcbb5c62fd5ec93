"""Rewrites a module of aten ops so that images stay channels-last from one convolution to the next.

On a CPU, a convolution otherwise reorders its input and its result each time. Any op that might depend on strides,
and the caller, still get the strides that they had.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

_CONVOLUTIONS = {"conv2d", "convolution", "_convolution", "_convolution_pointwise"}
#: Besides the ops that torch tags as pointwise. Each maps images to images, whatever their strides.
_ANY_STRIDES = _CONVOLUTIONS | {
    *("adaptive_avg_pool2d", "avg_pool2d", "max_pool2d", "mean", "upsample_bilinear2d", "upsample_nearest2d"),
    *("batch_norm", "cat", "constant_pad_nd", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "relu6"),
}


def _is_plain_image(value: object) -> bool:
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested or value.dim() != 4:
        return False
    _, channels, height, width = value.shape
    dense = (channels * height * width, height * width, width, 1)
    return value.is_cpu and value.dtype == torch.float32 and value.stride() == dense


def _name_of(node: fx.Node) -> str:
    is_torch = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in ("aten", "mkldnn")
    return str(node.target).split(".")[1].removesuffix("_") if is_torch else ""


class _Survey(fx.Interpreter):
    """Runs the module to learn which ops may take and give any strides, and which return an operand itself."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.indifferent: set[fx.Node] = set()
        #: By node, the first one that gave the same tensor.
        self.origins: dict[fx.Node, fx.Node] = {}

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        same = [each for each in n.all_input_nodes if self.env[each] is result]
        self.origins[n] = self.origins[same[0]] if same else n
        if (name := _name_of(n)) and _is_plain_image(result) and "out" not in n.kwargs:
            tags = getattr(n.target, "tags", ())
            is_pointwise = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
            if is_pointwise or name in _ANY_STRIDES or (same and name == "dropout"):
                self.indifferent.add(n)
        return result


def _fixed_weight(module: fx.GraphModule, node: fx.Node) -> fx.Node | None:
    """Of a 2D convolution in float32 on the CPU."""
    weight = node.args[1] if _name_of(node) in _CONVOLUTIONS else None
    if isinstance(weight, fx.Node) and weight.op == "get_attr":
        return weight if _is_plain_image(module.get_buffer(str(weight.target))) else None
    return None


def may_gain(module: fx.GraphModule) -> bool:
    return any(_fixed_weight(module, node) for node in module.graph.nodes)


def to_channels_last(original: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    """Runs `original` once on `inputs`, and leaves it as it is."""
    module = fx.GraphModule(original, copy.deepcopy(original.graph), "Fused")
    survey = _Survey(module)
    survey.run(*inputs)
    graph = module.graph
    changed: set[fx.Node] = set()
    # Once a tensor is copied back, the copy stands for it, so that views of it and writes to it still meet.
    copies: dict[fx.Node, fx.Node] = {}
    for node in list(graph.nodes):
        for operand in node.all_input_nodes:
            origin = survey.origins[operand]
            if origin in changed and node not in survey.indifferent:
                changed.remove(origin)
                with graph.inserting_before(node):
                    plain: dict[str, Any] = {"memory_format": torch.contiguous_format}
                    copies[origin] = graph.call_function(torch.ops.aten.clone.default, (operand,), plain)
            if origin in copies:
                node.replace_input_with(operand, copies[origin])
        if node in survey.indifferent and survey.origins[node] is node:
            if weight := _fixed_weight(module, node):
                _convert_weight(module, node, weight)
            if weight or any(survey.origins.get(operand) in changed for operand in node.all_input_nodes):
                changed.add(node)
    module.recompile()
    return module.eval()


def _convert_weight(module: fx.GraphModule, convolution: fx.Node, weight: fx.Node) -> None:
    name = f"{weight.target}_channels_last"
    if not hasattr(module, name):
        # Kept as a contiguous tensor and viewed, since torch.export.save warns of any other.
        converted = module.get_buffer(str(weight.target)).clone(memory_format=torch.channels_last)
        module.register_buffer(name, converted.permute(0, 2, 3, 1))
    with module.graph.inserting_before(convolution):
        view = module.graph.call_function(torch.ops.aten.permute.default, (module.graph.get_attr(name), [0, 3, 1, 2]))
    convolution.update_arg(1, view)
    if not weight.users:
        module.graph.erase_node(weight)
        delattr(module, str(weight.target))
