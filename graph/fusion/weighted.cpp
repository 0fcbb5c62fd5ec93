#include "graph/fusion/weighted.h"

#include "graph/core/text.h"

namespace fusescope {
namespace {

NodeId binary(Rewrite& rewrite, std::string_view op, NodeId a, Value b) {
    return rewrite.fold(op, {{"self", {a}}, {"other", std::move(b)}});
}

NodeId scaleWeight(Rewrite& rewrite, const Weighted& weighted, NodeId weight, NodeId scale) {
    const Shape shape = rewrite.type(weight).shape;
    const auto reshape = [&](NodeId tensor, Shape leading, const Shape& trailing) {
        leading.insert(leading.end(), trailing.begin(), trailing.end());
        return rewrite.fold("aten::reshape", {{"self", {tensor}}, {"shape", Value::list(leading)}}, leading);
    };
    const auto multiply = [&](NodeId a, NodeId b) { return binary(rewrite, "aten::mul.Tensor", a, {b}); };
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

Verdict checkNorm(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId norm) {
    if (!graph.argument(norm, "running_mean").tensor() || !graph.argument(norm, "running_var").tensor()) {
        return Refusal{mention(graph, norm) +
                           " keeps no running statistics; build it with track_running_stats=True",
                       norm};
    }
    if (graph.argument(norm, "training").isTrue()) {
        return Refusal{mention(graph, norm) + " uses the batch's own statistics; call model.eval()", norm};
    }
    if (weighted.channelAxis != 1) {
        return Refusal{mention(graph, weighted.op) +
                           (weighted.conv
                                ? " has no batch axis, so the batch norm does not scale its channels; add "
                                  "one with unsqueeze(0)"
                                : " has its features on the last axis, and the batch norm scales axis 1"),
                       weighted.op};
    }
    return firstOf({matcher.obstacle(),
                    matcher.requireConstant(weighted.op, {weighted.weightName, weighted.biasName}),
                    matcher.requireConstant(norm, {"weight", "bias", "running_mean", "running_var"}),
                    matcher.requireOneDtype()});
}

} // namespace

std::optional<Weighted> asWeighted(const Graph& graph, NodeId op) {
    if (!op || graph.op(op).resultCount == 0 || !graph.argument(op, "out").isNone()) {
        return std::nullopt;
    }
    const std::string& name = graph.meaning(op).name;
    const Shape& result = graph.type(graph.op(op).firstResult).shape;
    if (const auto conv = name == "conv" ? asConvolution(graph, op) : std::nullopt) {
        return Weighted{
            .op = op, .conv = conv, .channelAxis = conv->batched ? 1U : 0U, .channels = conv->outChannels};
    }
    const bool isAddmm = name == "addmm" && isPlainArithmetic(graph, op) &&
                         graph.argument(op, "beta").number() == 1 && !writes(graph, op);
    if (result.empty() || (name != "linear" && !isAddmm)) {
        return std::nullopt;
    }
    const Weighted dense{op,           isAddmm ? "mat2" : "weight", isAddmm ? "self" : "bias",
                         {},           isAddmm ? 1U : 0U,           result.size() - 1,
                         result.back()};
    const NodeId weight = graph.argument(op, dense.weightName).tensor();
    const NodeId bias = graph.argument(op, dense.biasName).tensor();
    const bool usual = weight && graph.type(weight).shape.size() == 2 &&
                       graph.type(weight).layout == "strided" &&
                       (!bias || graph.type(bias).shape == Shape{dense.channels});
    return usual ? std::optional(dense) : std::nullopt;
}

void rerunScaled(const Graph& graph, Rewrite& rewrite, const Weighted& weighted, NodeId scale, NodeId shift,
                 const TensorType& result) {
    NodeId weight = graph.argument(weighted.op, weighted.weightName).tensor();
    NodeId bias = graph.argument(weighted.op, weighted.biasName).tensor();
    if (scale) {
        weight = scaleWeight(rewrite, weighted, weight, scale);
        bias = bias ? binary(rewrite, "aten::mul.Tensor", bias, {scale}) : bias;
    }
    if (shift) {
        bias = bias ? binary(rewrite, "aten::add.Tensor", bias, {shift}) : shift;
    }
    rewrite.rerun(weighted.op, {{weighted.weightName, {weight}}, {weighted.biasName, tensorOrNone(bias)}},
                  result);
}

/// (y - mean) / sqrt(var + eps) * gamma + beta
Match foldBatchNorm(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId norm) {
    if (Verdict verdict = checkNorm(graph, matcher, weighted, norm)) {
        return matcher.refuse(std::move(*verdict));
    }
    Rewrite rewrite(graph);
    const auto operand = [&](std::string_view name) { return graph.argument(norm, name).tensor(); };
    const auto unary = [&](std::string_view op, NodeId a) { return rewrite.fold(op, {{"self", {a}}}); };
    const NodeId deviation = unary("aten::sqrt", binary(rewrite, "aten::add.Scalar", operand("running_var"),
                                                        graph.argument(norm, "eps")));
    const NodeId scale = operand("weight")
                             ? binary(rewrite, "aten::div.Tensor", operand("weight"), {deviation})
                             : unary("aten::reciprocal", deviation);
    const NodeId offset = binary(rewrite, "aten::mul.Tensor", operand("running_mean"), {scale});
    const NodeId shift = operand("bias") ? binary(rewrite, "aten::sub.Tensor", operand("bias"), {offset})
                                         : unary("aten::neg", offset);
    rerunScaled(graph, rewrite, weighted, scale, shift, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace fusescope
