#include "graph/fusion/match/weighted.h"

#include "graph/core/node_text.h"
#include "graph/fusion/match/dense.h"

#include <algorithm>

namespace fusescope {
namespace {

NodeId binary(Rewrite& rewrite, const Callee& op, NodeId a, Value b) {
    return rewrite.fold(op, {{"self", {a}}, {"other", std::move(b)}});
}

NodeId scaleWeight(Rewrite& rewrite, const Weighted& weighted, NodeId weight, NodeId scale) {
    const Shape shape = rewrite.type(weight).shape;
    const auto reshape = [&](NodeId tensor, Shape leading, const Shape& trailing) {
        leading.insert(leading.end(), trailing.begin(), trailing.end());
        return rewrite.fold(OpKind::Reshape, {{"self", {tensor}}, {"shape", Value::list(leading)}}, leading);
    };
    const auto multiply = [&](NodeId a, NodeId b) { return binary(rewrite, OpKind::Mul, a, {b}); };
    const std::optional<Convolution>& conv = weighted.conv;
    if (!conv || !conv->transposed) {
        return multiply(
            weight, reshape(scale, {weighted.channels}, Shape(shape.size() - 1 - weighted.weightAxis, 1)));
    }
    // A transposed weight is [in, out / groups, ...], with the groups stacked along the first axis.
    const NodeId grouped = reshape(weight, {conv->groups, shape[0] / conv->groups, shape[1]}, conv->kernel);
    return reshape(
        multiply(grouped, reshape(scale, {conv->groups, 1, shape[1]}, Shape(conv->kernel.size(), 1))), shape,
        {});
}

std::optional<Refusal> checkNorm(const Graph& graph, const Matcher& matcher, const Weighted& weighted,
                                 NodeId norm) {
    if (auto refusal = checkStatistics(graph, norm)) {
        return refusal;
    }
    if (weighted.channelAxis != 1) {
        return Refusal{mention(graph, weighted.op) +
                           (weighted.conv
                                ? " has no batch axis, so the batch norm does not scale its channels; add "
                                  "one with unsqueeze(0)"
                                : " has its features on the last axis, and the batch norm scales axis 1"),
                       weighted.op};
    }
    return firstRefusal({matcher.obstacle(),
                         matcher.requireConstant(weighted.op, {weighted.weightName, weighted.biasName}),
                         matcher.requireConstant(norm, {"weight", "bias", "running_mean", "running_var"}),
                         matcher.requireOneDtype()});
}

} // namespace

std::optional<Weighted> asWeighted(const Graph& graph, NodeId op) {
    if (!op || graph.op(op).resultCount == 0 || !graph.argument(op, "out").isNone()) {
        return std::nullopt;
    }

    const Shape& result = graph.type(graph.op(op).firstResult).shape;
    if (const auto conv = graph.is(op, OpKind::Conv) ? asConvolution(graph, op) : std::nullopt) {
        const std::vector<std::string>& names = graph.schema(op).arguments;
        const bool isUsual =
            graph.argument(op, "weight").tensor() == conv->weight && std::ranges::count(names, "bias") > 0;
        return isUsual ? std::optional(Weighted{.op = op,
                                                .conv = conv,
                                                .channelAxis = conv->batched ? 1U : 0U,
                                                .channels = conv->outChannels})
                       : std::nullopt;
    }
    const std::optional<Dense> dense = asDense(graph, op);
    if (!dense || dense->biasName.empty() ||
        graph.argument(op, dense->weightName).tensor() != dense->weight) {
        return std::nullopt;
    }
    return Weighted{op,
                    dense->weightName,
                    dense->biasName,
                    {},
                    dense->outputsFirst ? 0U : 1U,
                    result.size() - 1,
                    dense->features};
}

std::optional<Weighted> takeWeighted(const Graph& graph, Matcher& matcher, NodeId tensor) {
    std::optional<Weighted> weighted = asWeighted(graph, matcher.producer(tensor, Through::Rows));
    if (!weighted || (weighted->conv && matcher.producer(tensor) != weighted->op)) {
        return std::nullopt;
    }
    matcher.take(tensor, Through::Rows);
    if (!weighted->conv) {
        weighted->channelAxis = graph.type(tensor).shape.size() - 1;
    }
    return weighted;
}

void rerunScaled(const Graph& graph, Rewrite& rewrite, const Weighted& weighted, NodeId scale, NodeId shift,
                 const TensorType& result) {
    NodeId weight = graph.argument(weighted.op, weighted.weightName).tensor();
    NodeId bias = graph.argument(weighted.op, weighted.biasName).tensor();
    if (scale) {
        weight = scaleWeight(rewrite, weighted, weight, scale);
        bias = bias ? binary(rewrite, OpKind::Mul, bias, {scale}) : bias;
    }
    if (shift) {
        bias = bias ? binary(rewrite, OpKind::Add, bias, {shift}) : shift;
    }
    const TensorType& own = graph.type(graph.op(weighted.op).firstResult);
    const NodeId scaled =
        rewrite.rerun(weighted.op, {{weighted.weightName, {weight}}, {weighted.biasName, tensorOrNone(bias)}},
                      own.shape == result.shape ? result : own);
    rewrite.reshaped(scaled, result.shape);
}

std::optional<Refusal> checkStatistics(const Graph& graph, NodeId norm) {
    if (!graph.argument(norm, "running_mean").tensor() || !graph.argument(norm, "running_var").tensor()) {
        return Refusal{mention(graph, norm) +
                           " keeps no running statistics; build it with track_running_stats=True",
                       norm};
    }
    if (graph.argument(norm, "training").isTrue()) {
        return Refusal{mention(graph, norm) + " uses the batch's own statistics; call model.eval()", norm};
    }
    return std::nullopt;
}

/// (y - mean) / sqrt(var + eps) * gamma + beta
std::pair<NodeId, NodeId> scaleAndShift(const Graph& graph, Rewrite& rewrite, NodeId norm) {
    const auto operand = [&](std::string_view name) { return graph.argument(norm, name).tensor(); };
    const auto unary = [&](const Callee& op, NodeId a) { return rewrite.fold(op, {{"self", {a}}}); };
    const NodeId deviation = unary(OpKind::Sqrt, binary(rewrite, Callee(OpKind::Add).withOverload("Scalar"),
                                                        operand("running_var"), graph.argument(norm, "eps")));
    const NodeId scale = operand("weight") ? binary(rewrite, OpKind::Div, operand("weight"), {deviation})
                                           : unary(OpKind::Reciprocal, deviation);
    const NodeId offset = binary(rewrite, OpKind::Mul, operand("running_mean"), {scale});
    const NodeId shift = operand("bias") ? binary(rewrite, OpKind::Sub, operand("bias"), {offset})
                                         : unary(OpKind::Neg, offset);
    return {scale, shift};
}

Match foldBatchNorm(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId norm) {
    if (auto refusal = checkNorm(graph, matcher, weighted, norm)) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(graph);
    const auto [scale, shift] = scaleAndShift(graph, rewrite, norm);
    rerunScaled(graph, rewrite, weighted, scale, shift, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace fusescope
