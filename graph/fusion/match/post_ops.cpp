#include "graph/fusion/match/post_ops.h"

#include "graph/core/text.h"

#include <format>

namespace fusescope {

std::optional<PostOp> asPostOp(const Graph& graph, NodeId op) {
    const std::string& name = graph.meaning(op).name;
    if (graph.meaning(op).category != Category::Activation) {
        return std::nullopt;
    }
    if (name == "relu" || name == "sigmoid" || name == "tanh" || name == "hardswish" ||
        name == "hardsigmoid") {
        return PostOp{name};
    }
    if (name == "silu") {
        return PostOp{"swish"};
    }
    if (name == "relu6") {
        return PostOp{"hardtanh", {{0.0}, {6.0}}};
    }
    if (name == "hardtanh") {
        return PostOp{name, {{graph.argument(op, "min_val").data}, {graph.argument(op, "max_val").data}}};
    }
    if (name == "leaky_relu") {
        return PostOp{name, {{graph.argument(op, "negative_slope").data}}};
    }
    if (name == "gelu") {
        return PostOp{.name = name, .algorithm = {graph.argument(op, "approximate").data}};
    }
    return std::nullopt;
}

std::optional<Refusal> checkKernelFits(const Graph& graph, NodeId op, const Convolution& conv) {
    if (!conv.transposed && conv.batched && !conv.padding.empty()) {
        return std::nullopt;
    }
    const char* trait = conv.transposed ? "is transposed"
                        : !conv.batched ? "has no batch axis"
                                        : "pads its two sides differently";
    return Refusal{std::format("{} {}, which the fused kernel does not support", mention(graph, op), trait),
                   op};
}

Arguments kernelArguments(const Convolution& conv) {
    return {{"X", {conv.input}},
            {"W", {conv.weight}},
            {"B", tensorOrNone(conv.bias)},
            {"padding", Value::list(conv.padding)},
            {"stride", Value::list(conv.stride)},
            {"dilation", Value::list(conv.dilation)},
            {"groups", {conv.groups}}};
}

} // namespace fusescope
