// linear-act: runs ReLU or GELU inside the matrix product before it.
#include "graph/fusion/match/dense.h"
#include "graph/fusion/match/kernels.h"

namespace fusescope::rules::linear_act {
namespace {

NodeId runInAddmm(const Context& context, Rewrite& rewrite, const Dense& dense, TensorType result,
                  bool isGelu) {
    result.shape = {1};
    const NodeId bias = dense.bias ? dense.bias : rewrite.literal(result, {0});
    const NodeId weight = orientedWeight(context, rewrite, dense, false);
    const NodeId matrix = rewrite.asRows(dense.input);
    result.shape = {rewrite.type(matrix).shape.front(), dense.features};
    result.strides = contiguousStrides(result.shape);
    return rewrite.run(OpKind::AddmmActivation,
                       {{"self", {bias}}, {"mat1", {matrix}}, {"mat2", {weight}}, {"use_gelu", {isGelu}}},
                       result);
}

NodeId runInKernel(const Context& context, Rewrite& rewrite, const Dense& dense, NodeId activation,
                   Claim& claim) {
    NodeId weight = orientedWeight(context, rewrite, dense, true);
    if (!dense.outputsFirst && rewrite.steps().back().kind == Rewrite::Step::Kind::Folded) {
        weight = rewrite.fold(OpKind::Contiguous, {{"self", {weight}}}); // Or it is copied in every pass.
    }
    const Graph& graph = context.graph;
    return runKernel(rewrite, kernelFor(graph, activation, {}).value(), {dense.input, weight, dense.bias},
                     graph.type(graph.op(dense.op).firstResult), claim);
}

std::optional<Match> match(const Context& context, NodeId activation) {
    const Graph& graph = context.graph;
    const OpKind kind = asActivation(graph, activation).value_or(Kernel::Activation()).kind;
    if (kind != OpKind::Relu && kind != OpKind::Gelu) {
        return std::nullopt;
    }
    Matcher matcher(context, activation);
    const auto dense = asDense(graph, matcher.producer(graph.firstOperand(activation), Through::Rows));
    if (!dense) {
        return std::nullopt;
    }
    matcher.take(graph.firstOperand(activation), Through::Rows);
    if (auto refusal = firstRefusal({matcher.obstacle(), requireFixedSettings(graph, matcher, activation),
                                     matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    // The GELU of _addmm_activation is the erf form on the CPU and the tanh form on CUDA. Elsewhere we do not
    // know.
    const TensorType& result = matcher.resultType();
    const auto* form = graph.argument(activation, "approximate").as<std::string>();
    const bool isTanh = form != nullptr && *form == "tanh";
    const bool fitsAddmm =
        kind == OpKind::Relu || (isTanh ? result.device.starts_with("cuda") : !result.isOnAccelerator());
    Rewrite rewrite(graph);
    Claim claim;
    const NodeId product = fitsAddmm ? runInAddmm(context, rewrite, *dense, result, kind == OpKind::Gelu)
                                     : runInKernel(context, rewrite, *dense, activation, claim);
    rewrite.markMain();
    rewrite.reshaped(product, result.shape);
    return acceptKernel(matcher, std::move(rewrite), claim);
}

} // namespace

Rule rule() {
    return {.name = "linear-act",
            .summary = "Runs ReLU or GELU inside the linear layer before it",
            .find = atEachOp(match),
            .after = {"affine-fold", "conv-act", "conv-add-act", "gelu", "linear-bn", "matmul-add"}};
}

} // namespace fusescope::rules::linear_act
