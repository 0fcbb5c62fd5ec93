#include "graph/core/convolution.h"

namespace fusescope {
namespace {

/// Torch lets one number stand for every axis.
Shape perAxis(const Value& value, std::size_t axes, std::int64_t otherwise) {
    Shape sizes = value.integers();
    sizes.resize(axes, sizes.empty() ? otherwise : sizes.front());
    return sizes;
}

} // namespace

std::optional<Convolution> asConvolution(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    if (meaning.flops != FlopFormula::Convolution || graph.op(op).arguments.size() <= meaning.roles.bias) {
        return std::nullopt;
    }
    Convolution conv{.input = graph.operandAt(op, meaning.roles.input),
                     .weight = graph.operandAt(op, meaning.roles.weight),
                     .bias = graph.operandAt(op, meaning.roles.bias)};
    conv.groups = perAxis(graph.argument(op, "groups"), 1, 1).front();
    if (!conv.input || !conv.weight || graph.type(conv.weight).shape.size() < 3 || conv.groups < 1) {
        return std::nullopt;
    }
    const Shape& weight = graph.type(conv.weight).shape;
    conv.kernel.assign(weight.begin() + 2, weight.end());
    const std::size_t axes = conv.kernel.size();
    conv.stride = perAxis(graph.argument(op, "stride"), axes, 1);
    conv.dilation = perAxis(graph.argument(op, "dilation"), axes, 1);
    conv.padding = perAxis(graph.argument(op, "padding"), axes, 0);
    if (const auto* mode = graph.argument(op, "padding").as<std::string>();
        mode != nullptr && *mode == "same") {
        for (std::size_t axis = 0; axis < conv.padding.size(); ++axis) {
            const std::int64_t total = conv.dilation[axis] * (conv.kernel[axis] - 1);
            conv.padding[axis] = total / 2;
            if (total % 2 != 0) {
                conv.padding.clear();
            }
        }
    }
    // `convolution` has a flag; `conv_transpose2d` has none, but is alone in taking an output padding.
    const Value& flag = graph.argument(op, "transposed");
    conv.transposed = flag.isNone() ? !graph.argument(op, "output_padding").isNone() : flag.isTrue();
    conv.inChannels = conv.transposed ? weight[0] : weight[1] * conv.groups;
    conv.outChannels = conv.transposed ? weight[1] * conv.groups : weight[0];
    conv.batched = graph.type(conv.input).shape.size() == weight.size();
    return conv;
}

} // namespace fusescope
