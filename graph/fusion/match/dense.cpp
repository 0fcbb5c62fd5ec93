#include "graph/fusion/match/dense.h"

#include <algorithm>

namespace fusescope {

std::optional<Dense> asDense(const Graph& graph, NodeId op) {
    if (!op || graph.meaning(op).category != Category::MatrixProduct || graph.op(op).resultCount == 0 ||
        !isPlainArithmetic(graph, op) || writes(graph, op) ||
        graph.argument(op, "beta").number().value_or(1) != 1) {
        return std::nullopt;
    }
    const OpMeaning& meaning = graph.meaning(op);
    const Roles& roles = meaning.roles;
    const std::vector<std::string>& names = graph.schema(op).arguments;
    const bool takesBias = meaning.kind == OpKind::Linear || meaning.kind == OpKind::Addmm;
    if ((!takesBias && meaning.kind != OpKind::Matmul) || names.size() <= roles.weight ||
        (takesBias && names.size() <= roles.bias)) {
        return std::nullopt;
    }
    Dense dense{.op = op,
                .input = graph.operandAt(op, roles.input),
                .weight = graph.operandAt(op, roles.weight),
                .bias = graph.operandAt(op, roles.bias),
                .outputsFirst = meaning.kind == OpKind::Linear,
                .weightName = names[roles.weight],
                .biasName = takesBias ? names[roles.bias] : ""};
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
        return rewrite.fold(OpKind::T, {{"self", {dense.weight}}}, turned.shape);
    }
    return rewrite.view(OpKind::T, {{"self", {dense.weight}}}, {turned});
}

} // namespace fusescope
