#include "graph/fusion/match/dense.h"

#include <algorithm>

namespace fusescope {

std::optional<Dense> asDense(const Graph& graph, NodeId op) {
    if (!op || graph.meaning(op).category != Category::MatrixProduct || graph.op(op).resultCount == 0 ||
        !isPlainArithmetic(graph, op) || writes(graph, op) ||
        graph.argument(op, "beta").number().value_or(1) != 1) {
        return std::nullopt;
    }
    const std::string& name = graph.meaning(op).name;
    const std::vector<std::string>& names = graph.schema(op).arguments;
    const std::size_t inputAt = name == "addmm" ? 1 : 0;
    if ((name != "linear" && name != "addmm" && name != "matmul") || names.size() < inputAt + 2) {
        return std::nullopt;
    }
    Dense dense{.op = op,
                .input = graph.op(op).arguments[inputAt].tensor(),
                .weight = graph.op(op).arguments[inputAt + 1].tensor(),
                .outputsFirst = name == "linear",
                .weightName = names[inputAt + 1],
                .biasName = name == "linear"  ? "bias"
                            : name == "addmm" ? "self"
                                              : ""};
    dense.bias = graph.argument(op, dense.biasName).tensor();
    if (!dense.input || !dense.weight || graph.type(dense.weight).shape.size() != 2 ||
        graph.type(dense.input).shape.empty() || graph.type(graph.op(op).firstResult).shape.empty() ||
        graph.type(dense.weight).layout != "strided" || graph.type(dense.input).layout != "strided") {
        return std::nullopt;
    }
    dense.features = graph.type(dense.weight).shape[dense.outputsFirst ? 0 : 1];
    const bool usualBias = !dense.bias || graph.type(dense.bias).shape == Shape{dense.features};
    return usualBias ? std::optional(dense) : std::nullopt;
}

NodeId orientedWeight(const Context& context, Rewrite& rewrite, const Dense& dense, bool outputsFirst) {
    if (dense.outputsFirst == outputsFirst) {
        return dense.weight;
    }
    TensorType turned = context.graph.type(dense.weight);
    std::ranges::reverse(turned.shape);
    std::ranges::reverse(turned.strides);
    if (context.constants.isConstant(dense.weight) && context.aliases.writers(dense.weight).empty()) {
        return rewrite.fold("aten::t", {{"self", {dense.weight}}}, turned.shape);
    }
    return rewrite.view("aten::t", {{"self", {dense.weight}}}, {turned});
}

} // namespace fusescope
