// fake-quantize: pulls a quantizer's only reader up through it, where affine-fold may absorb it. The
// quantizer's grid is scaled, shifted or cut to match.
#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/affine.h"
#include "graph/fusion/match/quantizer.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace fusescope::rules::fake_quantize {
namespace {

/// The constant's entries: one, or one for each of the quantizer's channels, which it may be given here.
std::variant<Numbers, Refusal> constantFor(const Graph& graph, const Affine& affine, NodeId reader,
                                           Quantizer& quantizer) {
    const NodeId tensor = affine.constant.tensor();
    if (!tensor) {
        return Numbers{*affine.constant.number()};
    }
    const Shape& shape = graph.type(tensor).shape;
    const Shape& quantized = graph.type(affine.operand).shape;
    const auto isLong = [](std::int64_t size) { return size != 1; };
    const auto fromEnd = static_cast<std::size_t>(shape.end() - std::ranges::find_if(shape, isLong));
    const std::size_t axis = quantized.size() - fromEnd;
    if (std::ranges::count_if(shape, isLong) > 1 ||
        graph.type(graph.op(reader).firstResult).shape != quantized ||
        (fromEnd > 0 && quantizer.axis.value_or(axis) != axis)) {
        return Refusal{"the constant of " + mention(graph, reader) +
                           " varies along another axis than the quantizer's channels",
                       reader};
    }
    const auto& values = graph.tensor(tensor).values();
    if (!values) {
        return Refusal{"the recording lacks the constant of " + mention(graph, reader) +
                           "; record it on a device that holds values",
                       reader};
    }
    if (fromEnd > 0 && !quantizer.axis) {
        quantizer.spread(axis, values->size());
    }
    return *values;
}

std::optional<Refusal> moveGrid(const Graph& graph, const Affine& affine, NodeId reader,
                                Quantizer& quantizer) {
    const auto constant = constantFor(graph, affine, reader, quantizer);
    if (const auto* refusal = std::get_if<Refusal>(&constant)) {
        return *refusal;
    }
    const auto refuse = [&](const std::string& fault) {
        return Refusal{mention(graph, reader) + " " + fault, reader};
    };
    const auto lowest = static_cast<double>(quantizer.lowest);
    const auto highest = static_cast<double>(quantizer.highest);
    const auto& values = std::get<Numbers>(constant);
    for (std::size_t i = 0; i < quantizer.scales.size(); ++i) {
        const auto [factor, shift] = affine.with(values[i % values.size()]);
        double& scale = quantizer.scales[i];
        double& zero = quantizer.zeroPoints[i];
        scale *= std::abs(factor);
        if (!std::isnormal(static_cast<float>(scale))) {
            return refuse(fmt::format("scales by {:.7g}, which leaves no grid", factor));
        }
        const double steps = shift / scale;
        if (!(std::abs(steps - std::round(steps)) <= 3e-7 * std::abs(steps))) { // What float32 blurs.
            return refuse(
                fmt::format("shifts by {:.7g}, which is {:.7g} steps of {:.7g} and so off the grid; "
                            "shift by whole steps",
                            shift, steps, scale));
        }
        zero = (factor < 0 ? lowest + highest - zero : zero) - std::round(steps);
        if (zero < lowest || zero > highest) {
            return refuse(
                fmt::format("would move the zero point to {}, outside {} to {}", zero, lowest, highest));
        }
    }
    return std::nullopt;
}

bool isCut(const Graph& graph, NodeId op) {
    const OpKind kind = graph.meaning(op).kind;
    return (kind == OpKind::Slice || kind == OpKind::Narrow || kind == OpKind::Select) && isView(graph, op) &&
           !isNoOp(graph, op) && distinctOperands(graph, op).size() == 1 &&
           elementCount(graph.type(graph.op(op).firstResult).shape) > 0;
}

/// A cut along the channels takes their scales and zero points with it.
std::optional<Refusal> cutGrid(const Graph& graph, NodeId cut, Quantizer& quantizer) {
    const Shape& before = graph.type(graph.firstOperand(cut)).shape;
    const auto number = [&](std::string_view name, double otherwise) {
        return graph.argument(cut, name).number().value_or(otherwise);
    };
    const std::size_t axis = fromFront(static_cast<std::int64_t>(number("dim", 0)), before.size());
    const bool dropsAxis = graph.is(cut, OpKind::Select);
    if (quantizer.axis != axis) {
        quantizer.axis =
            quantizer.axis && dropsAxis && axis < *quantizer.axis ? *quantizer.axis - 1 : quantizer.axis;
        return std::nullopt;
    }
    const double start = number(dropsAxis ? "index" : "start", 0);
    const double first = std::max(0.0, start < 0 ? start + static_cast<double>(before[axis]) : start);
    const Shape& after = graph.type(graph.op(cut).firstResult).shape;
    const std::int64_t count = dropsAxis ? 1 : axis < after.size() ? after[axis] : 0;
    const double last = first + (static_cast<double>(count - 1) * number("step", 1));
    const bool isInside = first <= last && last < static_cast<double>(quantizer.scales.size());
    if (count == 0 || !isInside) {
        return Refusal{mention(graph, cut) + " reaches outside the quantizer's channels", cut};
    }
    for (Numbers* values : {&quantizer.scales, &quantizer.zeroPoints}) {
        Numbers kept;
        for (std::int64_t i = 0; i < count; ++i) {
            kept.push_back(
                values->at(static_cast<std::size_t>(first + (static_cast<double>(i) * number("step", 1)))));
        }
        *values = std::move(kept);
    }
    quantizer.axis = dropsAxis ? std::nullopt : quantizer.axis;
    return std::nullopt;
}

Match pull(const Context& context, const Matcher& matcher, NodeId op, const std::optional<Affine>& affine) {
    const Graph& graph = context.graph;
    const NodeId reader = matcher.ops().back();
    const NodeId input = graph.firstOperand(op);
    auto grid = quantizerOf(graph, matcher, op);
    auto* quantizer = std::get_if<Quantizer>(&grid);
    if (quantizer == nullptr) {
        return matcher.refuse(std::get<Refusal>(grid));
    }
    const std::array before = quantizer->range();
    std::optional<Refusal> refusal =
        firstRefusal({matcher.obstacle(), affine ? requireFixed(graph, matcher, *affine, reader)
                                                 : matcher.requireFixedNumbers({reader})});
    if (!refusal && matcher.resultType().dtype != graph.type(input).dtype) {
        refusal = Refusal{mention(graph, reader) + " changes the dtype", reader};
    }
    if (!refusal) {
        refusal = affine ? moveGrid(graph, *affine, reader, *quantizer) : cutGrid(graph, reader, *quantizer);
    }
    if (refusal) {
        return matcher.refuse(std::move(*refusal));
    }

    Rewrite rewrite(graph);
    TensorType result = matcher.resultType();
    const std::string& operand = graph.schema(reader).arguments[affine ? affine->operandAt : 0];
    if (!affine) { // The quantized part now has memory of its own, without gaps.

        result.strides.clear();
        for (const NodeId view : viewsOf(graph, graph.op(reader).firstResult)) {
            rewrite.restride(view, {});
        }
    }
    const NodeId moved = rewrite.rerun(reader, {{operand, {input}}}, result);
    rewrite.markAs(reader, !affine);
    quantize(rewrite, *quantizer, moved, result);
    Match match = matcher.accept(std::move(rewrite));
    const std::array after = quantizer->range();
    match.claim.opsRemoved = matcher.ops().size() - 2;
    match.claim.bytesSaved = 2 * (byteCount(graph.type(input)) - byteCount(result));
    match.claim.ranges = {before[0], before[1], after[0], after[1]};
    match.claim.caveat = "A value on the border between two steps may round the other way.";
    match.claim.slack = 3e-7; // The kernels hold the scale in float32.
    return match;
}

std::optional<Match> match(const Context& context, NodeId reader) {
    const Graph& graph = context.graph;
    const std::optional<Affine> affine = asAffine(context, reader, isQuantizer);
    if (!affine && !isCut(graph, reader)) {
        return std::nullopt;
    }
    Matcher matcher(context, reader);
    const NodeId operand = affine ? affine->operand : graph.firstOperand(reader);
    const NodeId op = matcher.producer(operand);
    if (!op || !isQuantizer(graph, op) || behind(graph, operand) != graph.op(op).firstResult ||
        !graph.firstOperand(op)) {
        return std::nullopt;
    }
    matcher.take(operand);
    return pull(context, matcher, op, affine);
}

} // namespace

Rule rule() {
    return {.name = "fake-quantize",
            .summary = "Pulls a constant scale, shift or slice up through a quantizer",
            .find = atEachOp(match),
            .after = {"linear-bn"},
            .before = {"affine-fold"}};
}

} // namespace fusescope::rules::fake_quantize
