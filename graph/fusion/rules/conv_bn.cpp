// conv-bn: folds a batch norm with fixed statistics into the convolution before it.
#include "graph/core/convolution.h"
#include "graph/core/text.h"
#include "graph/fusion/matcher.h"
#include "graph/fusion/rules/rules.h"

#include <format>

namespace fusescope::rules {
namespace {

/// Multiplies each output channel's filter by its entry in `scale`.
NodeId scaleWeight(Rewrite& rewrite, const Convolution& conv, NodeId scale) {
    const Shape shape = rewrite.type(conv.weight).shape;
    const auto reshape = [&](NodeId tensor, Shape leading, const Shape& trailing) {
        leading.insert(leading.end(), trailing.begin(), trailing.end());
        return rewrite.fold("aten::reshape", {{"self", {tensor}}, {"shape", Value::list(leading)}}, leading);
    };
    const auto multiply = [&](NodeId a, NodeId b) {
        return rewrite.fold("aten::mul.Tensor", {{"self", {a}}, {"other", {b}}});
    };
    const Shape ones(conv.kernel.size(), 1);
    if (!conv.transposed) {
        return multiply(conv.weight, reshape(scale, {conv.outChannels, 1}, ones));
    }
    // A transposed weight is [in, out / groups, ...], with the groups stacked along the first axis.
    const NodeId grouped = reshape(conv.weight, {conv.groups, shape[0] / conv.groups, shape[1]}, conv.kernel);
    return reshape(multiply(grouped, reshape(scale, {conv.groups, 1, shape[1]}, ones)), shape, {});
}

/// y = (conv(x) + bias - mean) * gamma / sqrt(var + eps) + beta
Rewrite fold(const Graph& graph, NodeId convOp, const Convolution& conv, NodeId norm,
             const TensorType& result) {
    Rewrite rewrite(graph);
    const auto operand = [&](std::string_view name) { return graph.argument(norm, name).tensor(); };
    const auto unary = [&](std::string_view op, NodeId a) { return rewrite.fold(op, {{"self", {a}}}); };
    const auto binary = [&](std::string_view op, NodeId a, Value b) {
        return rewrite.fold(op, {{"self", {a}}, {"other", std::move(b)}});
    };

    const NodeId deviation =
        unary("aten::sqrt", binary("aten::add.Scalar", operand("running_var"), graph.argument(norm, "eps")));
    const NodeId scale = operand("weight") ? binary("aten::div.Tensor", operand("weight"), {deviation})
                                           : unary("aten::reciprocal", deviation);
    const NodeId centred = conv.bias ? binary("aten::sub.Tensor", conv.bias, {operand("running_mean")})
                                     : unary("aten::neg", operand("running_mean"));
    NodeId bias = binary("aten::mul.Tensor", centred, {scale});
    if (operand("bias")) {
        bias = binary("aten::add.Tensor", bias, {operand("bias")});
    }
    const NodeId weight = scaleWeight(rewrite, conv, scale);
    rewrite.rerun(convOp, {{"weight", {weight}}, {"bias", {bias}}}, result);
    return rewrite;
}

Verdict check(const Graph& graph, const Matcher& matcher, NodeId convOp, const Convolution& conv,
              NodeId norm) {
    if (!graph.argument(norm, "running_mean").tensor() || !graph.argument(norm, "running_var").tensor()) {
        return Refusal{mention(graph, norm) +
                           " keeps no running statistics; build it with track_running_stats=True",
                       norm};
    }
    if (graph.argument(norm, "training").isTrue()) {
        return Refusal{mention(graph, norm) + " uses the batch's own statistics; call model.eval()", norm};
    }
    if (!conv.batched) {
        return Refusal{mention(graph, convOp) + " has no batch axis, so the batch norm does not scale its "
                                                "channels; add one with unsqueeze(0)",
                       convOp};
    }
    for (const Verdict& verdict :
         {matcher.obstacle(), matcher.requireConstant(convOp, {"weight", "bias"}),
          matcher.requireConstant(norm, {"weight", "bias", "running_mean", "running_var"}),
          matcher.requireOneDtype()}) {
        if (verdict) {
            return verdict;
        }
    }
    return std::nullopt;
}

std::optional<Match> match(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    const NodeId input = graph.firstOperand(norm);
    if (graph.meaning(norm).name != "batch_norm" || !input) {
        return std::nullopt;
    }
    Matcher matcher(context, norm);
    const NodeId before = matcher.producer(input);
    const auto conv =
        before && graph.meaning(before).name == "conv" ? asConvolution(graph, before) : std::nullopt;
    if (!conv) {
        if (graph.type(input).shape.size() < 3 ||
            (before && graph.meaning(before).category == Category::MatrixProduct)) {
            return std::nullopt;
        }
        // Name what was recorded, even if that op has since been fused.
        const auto& fusion = before ? graph.op(before).fusion : nullptr;
        const std::string source = !before  ? "outside the model"
                                   : fusion ? fusion->parts.back().name
                                            : mention(graph, before);
        return matcher.refuse(
            {std::format("the batch norm's input comes from {}, not straight from a convolution", source),
             before});
    }
    matcher.take(input);
    if (Verdict verdict = check(graph, matcher, before, *conv, norm)) {
        return matcher.refuse(std::move(*verdict));
    }
    return matcher.accept(fold(graph, before, *conv, norm, matcher.resultType()));
}

} // namespace

Rule convBn() {
    return {"conv-bn", "Folds a batch norm into the convolution before it", {}, match};
}

} // namespace fusescope::rules
