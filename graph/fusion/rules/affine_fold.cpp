// affine-fold: folds arithmetic with a constant into the convolution or linear layer before it.
#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/affine.h"
#include "graph/fusion/match/weighted.h"

#include <cfloat>
#include <cmath>
#include <fmt/format.h>

namespace fusescope::rules::affine_fold {
namespace {

bool variesOnlyByChannel(const Shape& constant, const Shape& result, std::size_t channelAxis) {
    if (constant.size() > result.size()) {
        return false;
    }
    for (std::size_t axis = 0; axis < constant.size(); ++axis) {
        if (constant[axis] != 1 && axis + result.size() - constant.size() != channelAxis) {
            return false;
        }
    }
    return true;
}

/// Whether what is folded is finite in this dtype, and as a factor not so small that it would wipe out the
/// weights.
bool fitsWeights(const Affine& affine, double number, std::string_view dtype) {
    const auto [least, most] = dtype == "float16" ? std::pair(0x1p-14, 65504.0) : std::pair(0.0, DBL_MAX);
    const auto [factor, shift] = affine.with(number);
    return std::abs(shift) <= most && std::abs(factor) <= most && (number == 0 || std::abs(factor) >= least);
}

/// The constant with one entry for each channel, in the weight's dtype.
NodeId perChannel(Rewrite& rewrite, const Value& constant, NodeId weight, const Shape& channels) {
    const NodeId tensor = constant.tensor();
    if (!tensor) {
        return rewrite.fold(OpKind::NewFull,
                            {{"self", {weight}}, {"size", Value::list(channels)}, {"fill_value", constant}},
                            channels);
    }
    const Shape flat{static_cast<std::int64_t>(elementCount(rewrite.type(tensor).shape))};
    const NodeId entries =
        rewrite.fold(OpKind::Reshape, {{"self", {tensor}}, {"shape", Value::list(flat)}}, flat);
    const NodeId blank =
        rewrite.fold(OpKind::NewZeros, {{"self", {weight}}, {"size", Value::list(channels)}}, channels);
    return rewrite.fold(OpKind::Copy, {{"self", {blank}}, {"src", {entries}}});
}

Match fold(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId last,
           const Affine& affine) {
    const NodeId constant = affine.constant.tensor();
    const Shape& shape = graph.type(affine.operand).shape;
    if (constant && (!variesOnlyByChannel(graph.type(constant).shape, shape, weighted.channelAxis) ||
                     matcher.resultType().shape != shape)) {
        const bool addsAxes = graph.type(constant).shape.size() > shape.size();
        return matcher.refuse({"the constant of " + mention(graph, last) +
                                   (addsAxes ? " has more axes than the layer's result"
                                             : " varies along another axis than the output channels"),
                               last});
    }
    if (const std::optional<double> number = numberIn(graph, affine.constant);
        number && !fitsWeights(affine, *number, matcher.resultType().dtype)) {
        return matcher.refuse({fmt::format("folding the {1:.7g} of {0} takes a number that {2} cannot hold",
                                           mention(graph, last), *number, matcher.resultType().dtype),
                               last});
    }
    if (auto refusal =
            firstRefusal({matcher.obstacle(),
                          matcher.requireConstant(weighted.op, {weighted.weightName, weighted.biasName}),
                          requireFixed(graph, matcher, affine, last), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    using enum Affine::Kind;
    Rewrite rewrite(graph);
    const NodeId weight = graph.argument(weighted.op, weighted.weightName).tensor();
    NodeId values = perChannel(rewrite, affine.constant, weight, {weighted.channels});
    if (affine.kind == Minus || affine.kind == Over) {
        values = rewrite.fold(affine.kind == Minus ? OpKind::Neg : OpKind::Reciprocal, {{"self", {values}}});
    }
    const bool scales = affine.kind == Times || affine.kind == Over;
    const NodeId sign =
        affine.kind == From ? perChannel(rewrite, {-1.0}, weight, {weighted.channels}) : NodeId();
    rerunScaled(graph, rewrite, weighted, scales ? values : sign, scales ? NodeId() : values,
                matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

std::optional<Match> match(const Context& context, NodeId last) {
    const auto affine = asAffine(
        context, last, [](const Graph& graph, NodeId op) { return asWeighted(graph, op).has_value(); });
    if (!affine) {
        return std::nullopt;
    }
    Matcher matcher(context, last);
    const auto weighted = takeWeighted(context.graph, matcher, affine->operand);
    return weighted ? std::optional(fold(context.graph, matcher, *weighted, last, *affine)) : std::nullopt;
}

} // namespace

Rule rule() {
    // These take constants that belong to a larger pattern, or the batch norm before them.
    return {.name = "affine-fold",
            .summary = "Folds arithmetic with a constant into a weight and bias",
            .find = atEachOp(match),
            .after = {"attention", "conv-bn", "gelu", "layer-norm", "linear-bn", "rms-norm"}};
}

} // namespace fusescope::rules::affine_fold
