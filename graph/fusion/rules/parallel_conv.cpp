// parallel-conv: the sum of two convolutions of one input, or of one and a batch norm of that input, as one
// convolution. RepVGG and MobileOne are trained with such branches.
#include "graph/core/node_text.h"
#include "graph/fusion/match/weighted.h"

namespace fusescope::rules::parallel_conv {
namespace {

/// By spatial axis, the zeros on each side that make the kernel of `small` that of `large`. Nothing if that
/// would not move over the input alike.
std::optional<Shape> marginsOf(const Convolution& small, const Convolution& large) {
    Shape margins;
    if (small.stride != large.stride || small.groups != large.groups ||
        small.outChannels != large.outChannels || small.padding.size() != large.kernel.size() ||
        large.padding.size() != small.kernel.size()) {
        return std::nullopt;
    }
    for (std::size_t axis = 0; axis < small.kernel.size(); ++axis) {
        const std::int64_t more = large.kernel[axis] - small.kernel[axis];
        if (more < 0 || more % 2 != 0 ||
            (small.kernel[axis] > 1 && small.dilation[axis] != large.dilation[axis]) ||
            large.padding[axis] - small.padding[axis] != large.dilation[axis] * more / 2) {
            return std::nullopt;
        }
        margins.push_back(more / 2);
    }
    return margins;
}

/// A batch norm is a convolution of size 1 that mixes no channels.
Convolution asIdentity(const Convolution& like) {
    const Shape ones(like.kernel.size(), 1);
    return {.kernel = ones,
            .stride = ones,
            .dilation = ones,
            .padding = Shape(ones.size(), 0),
            .groups = like.groups,
            .outChannels = like.inChannels};
}

/// The weight of that convolution, with `scale` on its diagonal.
NodeId diagonal(Rewrite& rewrite, const Convolution& like, NodeId scale) {
    const std::int64_t width = like.inChannels / like.groups;
    const Shape square{width, width};
    Shape shape{like.inChannels, width};
    NodeId eye =
        rewrite.fold(OpKind::NewOnes, {{"self", {like.weight}}, {"size", Value::list(square)}}, square);
    eye = rewrite.fold(OpKind::Triu, {{"self", {rewrite.fold(OpKind::Tril, {{"self", {eye}}})}}});
    eye = rewrite.fold(OpKind::Repeat, {{"self", {eye}}, {"repeats", Value::list({like.groups, 1})}}, shape);
    const Shape column{like.inChannels, 1};
    scale = rewrite.fold(OpKind::Reshape, {{"self", {scale}}, {"shape", Value::list(column)}}, column);
    const NodeId matrix = rewrite.fold(OpKind::Mul, {{"self", {eye}}, {"other", {scale}}});
    shape.resize(like.kernel.size() + 2, 1);
    return rewrite.fold(OpKind::Reshape, {{"self", {matrix}}, {"shape", Value::list(shape)}}, shape);
}

Match merge(const Graph& graph, const Matcher& matcher, NodeId largeOp, const Convolution& large,
            NodeId smallOp, const Shape& margins) {
    const bool isNorm = graph.is(smallOp, OpKind::BatchNorm);
    if (auto refusal =
            firstRefusal({isNorm ? checkStatistics(graph, smallOp) : std::nullopt, matcher.obstacle(),
                          matcher.requireConstant(largeOp, {"weight", "bias"}),
                          matcher.requireConstant(smallOp, {"weight", "bias", "running_mean", "running_var"}),
                          matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    if (isContiguous(graph.type(graph.op(largeOp).firstResult)) != isContiguous(matcher.resultType())) {
        const NodeId add = matcher.ops().back();
        return matcher.refuse(
            {mention(graph, add) + " mixes memory formats; convert the whole model to one", add});
    }
    Rewrite rewrite(graph);
    auto [weight, bias] = isNorm ? scaleAndShift(graph, rewrite, smallOp)
                                 : std::pair(graph.argument(smallOp, "weight").tensor(),
                                             graph.argument(smallOp, "bias").tensor());
    weight = isNorm ? diagonal(rewrite, large, weight) : weight;
    Shape sides;
    for (const std::int64_t margin : margins | std::views::reverse) {
        sides.insert(sides.end(), 2, margin);
    }
    weight = rewrite.fold(OpKind::Pad, {{"self", {weight}}, {"pad", Value::list(sides)}},
                          graph.type(large.weight).shape);
    const auto sum = [&](NodeId a, NodeId b) {
        return a && b ? rewrite.fold(OpKind::Add, {{"self", {a}}, {"other", {b}}}) : a ? a : b;
    };
    const Arguments merged{{"weight", {sum(large.weight, weight)}},
                           {"bias", tensorOrNone(sum(large.bias, bias))}};
    rewrite.rerun(largeOp, merged, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

std::optional<Match> match(const Context& context, NodeId add) {
    const Graph& graph = context.graph;
    const auto convolutionAt = [&](NodeId op) {
        const std::optional<Weighted> weighted = asWeighted(graph, op);
        return weighted && weighted->conv && weighted->conv->batched && !weighted->conv->transposed
                   ? weighted->conv
                   : std::nullopt;
    };
    for (std::size_t side = 0; graph.is(add, OpKind::Add) && isPlainArithmetic(graph, add) && side < 2;
         ++side) {
        Matcher matcher(context, add);
        const NodeId largeOp = matcher.producer(graph.operandAt(add, side));
        const NodeId smallOp = matcher.producer(graph.operandAt(add, 1 - side));
        const std::optional<Convolution> large = convolutionAt(largeOp);
        if (!large || !smallOp || smallOp == largeOp || !graph.firstOperand(smallOp) ||
            behind(graph, graph.firstOperand(smallOp)) != behind(graph, large->input)) {
            continue;
        }
        const std::optional<Convolution> small =
            graph.is(smallOp, OpKind::BatchNorm) ? asIdentity(*large) : convolutionAt(smallOp);
        if (const std::optional<Shape> margins = small ? marginsOf(*small, *large) : std::nullopt) {
            matcher.take(graph.operandAt(add, 0));
            matcher.take(graph.operandAt(add, 1));
            return merge(graph, matcher, largeOp, *large, smallOp, *margins);
        }
    }
    return std::nullopt;
}

} // namespace

Rule rule() {
    return {.name = "parallel-conv",
            .summary = "Merges convolutions of one input whose results are added",
            .find = atEachOp(match),
            .after = {"affine-fold", "conv-bn"},
            .before = {"conv-act", "conv-add-act"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::parallel_conv
