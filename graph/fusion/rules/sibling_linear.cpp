// sibling-linear: linear layers on one input, such as query, key and value, as one wider layer and a split.
#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/dense.h"
#include "graph/fusion/match/hoist.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope::rules::sibling_linear {
namespace {

/// The strides of a view once each row of `features` entries lies `pitch` entries after the last.
/// Nothing if it runs from the end of one row into the next.
std::optional<Shape> stridesApart(const TensorType& view, std::int64_t features, std::int64_t pitch) {
    Shape strides = view.strides;
    std::int64_t withinRow = 0;
    for (std::size_t axis = 0; axis < std::min(strides.size(), view.shape.size()); ++axis) {
        if (strides[axis] % features == 0) {
            strides[axis] = strides[axis] / features * pitch;
        } else {
            withinRow += (view.shape[axis] - 1) * strides[axis];
        }
    }
    return withinRow < features ? std::optional(strides) : std::nullopt;
}

/// Each result becomes some columns of a wider matrix, and so do its views.
std::optional<Refusal> restrideViews(const Graph& graph, Rewrite& rewrite, const Dense& dense,
                                     std::int64_t pitch) {
    const NodeId result = graph.op(dense.op).firstResult;
    // One row has no gaps, but it still starts further into its memory.
    const bool isOneRow = elementCount(graph.type(result).shape) == static_cast<double>(dense.features);
    for (const NodeId view : viewsOf(graph, result)) {
        const NodeId op = graph.tensor(view).producer;
        const auto strides =
            isOneRow ? graph.type(view).strides : stridesApart(graph.type(view), dense.features, pitch);
        if (!op) {
            return readElsewhere(graph, dense.op, view);
        }
        if (!strides || graph.meaning(op).quirk == Quirk::Restride ||
            (graph.is(op, OpKind::Contiguous) && !isOneRow) ||
            graph.type(view).dtype != graph.type(result).dtype) {
            return Refusal{fmt::format("{} needs {} to {}, and a part of a wider result {} not",
                                       mention(graph, op), resultOf(graph, dense.op),
                                       isOneRow ? "start its memory" : "be contiguous",
                                       isOneRow ? "does" : "is"),
                           op};
        }
        if (!isOneRow) {
            rewrite.restride(view, *strides);
        }
    }
    return std::nullopt;
}

std::optional<Refusal> check(const Graph& graph, const Matcher& matcher, const std::vector<Dense>& siblings,
                             const std::vector<NodeId>& hoisted) {
    for (const NodeId node : hoisted) {
        if (graph.isOp(node) && asDense(graph, node)) {
            return Refusal{mention(graph, node) + " makes one of the weights in between", node};
        }
    }
    for (const Dense& dense : siblings) {
        if (auto refusal = matcher.requireConstant(dense.op, {dense.weightName, dense.biasName})) {
            return refusal;
        }
    }
    return matcher.requireOneDtype();
}

Match merge(const Context& context, const std::vector<Dense>& siblings) {
    const Graph& graph = context.graph;
    std::vector<NodeId> ops;
    Shape sizes;
    std::int64_t pitch = 0;
    for (const Dense& dense : siblings) {
        ops.push_back(dense.op);
        pitch += sizes.emplace_back(dense.features);
    }
    const Matcher matcher(context, ops);
    auto hoisted = hoistFor(context, matcher);
    auto* ahead = std::get_if<std::vector<NodeId>>(&hoisted);
    std::optional<Refusal> refusal =
        ahead != nullptr ? check(graph, matcher, siblings, *ahead) : std::get<Refusal>(hoisted);
    Rewrite rewrite(graph);
    for (const Dense& dense : siblings) {
        refusal = refusal ? refusal : restrideViews(graph, rewrite, dense, pitch);
    }
    if (refusal) {
        return matcher.refuse(std::move(*refusal));
    }

    const bool hasBias =
        std::ranges::any_of(siblings, [](const Dense& dense) { return static_cast<bool>(dense.bias); });
    const NodeId input = siblings.front().input;
    TensorType wide = matcher.resultType();
    wide.shape.back() = pitch;
    wide.strides = contiguousStrides(wide.shape);
    Value::List weights;
    Value::List biases;
    std::vector<TensorType> parts;
    for (const Dense& dense : siblings) {
        const Shape width{dense.features};
        weights.push_back({orientedWeight(context, rewrite, dense, true)});
        biases.push_back(
            {dense.bias || !hasBias
                 ? dense.bias
                 : rewrite.fold(OpKind::NewZeros, {{"self", {dense.weight}}, {"size", Value::list(width)}},
                                width)});
        parts.emplace_back(wide).shape.back() = dense.features;
    }
    const NodeId weight =
        rewrite.fold(OpKind::Cat, {{"tensors", {weights}}}, Shape{pitch, graph.type(input).shape.back()});
    const NodeId bias = hasBias ? rewrite.fold(OpKind::Cat, {{"tensors", {biases}}}, Shape{pitch}) : NodeId();
    const NodeId all = rewrite.run(
        OpKind::Linear, {{"input", {input}}, {"weight", {weight}}, {"bias", tensorOrNone(bias)}}, wide);
    const NodeId first =
        rewrite.view(OpKind::SplitWithSizes,
                     {{"self", {all}}, {"split_sizes", Value::list(sizes)}, {"dim", {std::int64_t{-1}}}},
                     std::move(parts));
    for (std::size_t i = 0; i < ops.size(); ++i) {
        rewrite.replace(graph.op(ops[i]).firstResult, NodeId(first.index() + i));
    }
    Match match = matcher.accept(std::move(rewrite));
    match.hoisted = std::move(*ahead);
    match.claim.bytesSaved = static_cast<double>(ops.size() - 1) * byteCount(graph.type(input));
    return match;
}

/// The linear layers that read one input in one shape, in the order of their inputs.
std::vector<std::vector<Dense>> familiesIn(const Context& context) {
    const Graph& graph = context.graph;
    std::map<std::tuple<NodeId, Shape, std::size_t>, std::vector<Dense>> byInput;
    for (const NodeId op : graph.ops()) {
        const auto dense = asDense(graph, op);
        if (dense && dense->features > 0 && context.constants.dependsOnInput(dense->input)) {
            byInput[{behind(graph, dense->input, Through::Rows), graph.type(dense->input).shape,
                     context.teamOf(op)}]
                .push_back(*dense);
        }
    }
    std::vector<std::vector<Dense>> families;
    std::ranges::move(byInput | std::views::values, std::back_inserter(families));
    return families;
}

std::optional<Match> matchFamily(const Context& context, std::vector<Dense> siblings) {
    const auto varies = [&](const Dense& dense) { return !context.constants.isConstant(dense.weight); };
    if (std::ssize(siblings) - std::ranges::count_if(siblings, varies) > 1) {
        std::erase_if(siblings, varies);
    }
    const bool hasLayer = std::ranges::any_of(
        siblings, [&](const Dense& dense) { return !context.constants.dependsOnInput(dense.weight); });
    return siblings.size() > 1 && hasLayer ? std::optional(merge(context, siblings)) : std::nullopt;
}

/// A family can reach far beyond `ops`, so all are looked at if any of those is a linear layer.
std::vector<Match> find(const Context& context, std::span<const NodeId> ops) {
    if (std::ranges::none_of(
            ops, [&](NodeId op) { return context.wants({&op, 1}) && asDense(context.graph, op); })) {
        return {};
    }
    std::vector<std::vector<Dense>> families = familiesIn(context);
    return inThreads(families.size(), 1'000,
                     [&](std::size_t index) { return matchFamily(context, std::move(families[index])); });
}

} // namespace

Rule rule() {
    return {.name = "sibling-linear",
            .summary = "Runs linear layers on one input as one",
            .find = find,
            .phase = Rule::Phase::Leftovers};
}

} // namespace fusescope::rules::sibling_linear
