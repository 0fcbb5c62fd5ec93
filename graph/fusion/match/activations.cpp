#include "graph/fusion/match/activations.h"

#include "graph/fusion/match/monomial.h"

#include <algorithm>
#include <cmath>

namespace fusescope {
namespace {

/// The range to which the op clips, if that is all that it does.
std::optional<std::pair<double, double>> rangeOf(const Graph& graph, NodeId op) {
    const auto bound = [&](const char* name, double otherwise) {
        const Value& given = graph.argument(op, name);
        return given.isNone() ? otherwise : given.number().value_or(NAN);
    };
    std::pair<double, double> range(NAN, NAN);
    if (graph.is(op, OpKind::Relu6)) {
        range = {0, 6};
    } else if (graph.is(op, OpKind::Hardtanh)) {
        range = {bound("min_val", -1), bound("max_val", 1)};
    } else if (graph.is(op, OpKind::Clamp) || graph.is(op, OpKind::ClampMin)) {
        range = {bound("min", -HUGE_VAL), bound("max", HUGE_VAL)};
    }
    return range.first < range.second && graph.firstOperand(op) ? std::optional(range) : std::nullopt;
}

/// `height * hardsigmoid(x)`.
struct Ramp {
    NodeId x;
    double height = 1;
    double slack = 0;
    std::vector<NodeId> ops;
};

/// A clamp to [0, h] of `x * h / 6 + h / 2`, whichever of the product and the sum comes first.
std::optional<Ramp> rampAt(const Graph& graph, NodeId tensor) {
    Ramp ramp;
    const auto step = [&](NodeId from) {
        return ramp.ops.emplace_back(graph.tensor(behind(graph, from, Through::NoOps, &ramp.ops)).producer);
    };
    const NodeId clip = step(tensor);
    if (graph.is(clip, OpKind::Hardsigmoid)) {
        ramp.x = graph.firstOperand(clip);
        return ramp.x ? std::optional(ramp) : std::nullopt;
    }
    const auto range = clip ? rangeOf(graph, clip) : std::nullopt;
    if (!range || range->first != 0 || !std::isfinite(range->second)) {
        return std::nullopt;
    }
    ramp.height = range->second;
    const auto unscaled = [&](NodeId scaled, double& factor) {
        const Monomial inner = monomialOf(graph, scaled, [&](NodeId op) {
            return std::ranges::any_of(graph.op(op).arguments,
                                       [&](const Value& each) { return numberIn(graph, each).has_value(); });
        });
        if (inner.factors.size() != 1 || inner.factors.front().power != 1) {
            return scaled;
        }
        factor *= inner.coefficient;
        ramp.ops.insert(ramp.ops.end(), inner.ops.begin(), inner.ops.end());
        return inner.factors.front().tensor;
    };
    double slope = 1;
    const NodeId sum = step(unscaled(graph.firstOperand(clip), slope));
    const auto shift = sum ? asShift(graph, sum) : std::nullopt;
    if (!shift) {
        return std::nullopt;
    }
    const double offset = shift->second * slope;
    ramp.x = isAbout(slope, ramp.height / 6) ? shift->first : unscaled(shift->first, slope);
    ramp.slack = std::abs((slope * 6 / ramp.height) - 1) + std::abs((offset * 2 / ramp.height) - 1);
    return ramp.slack <= 2e-6 ? std::optional(ramp) : std::nullopt;
}

} // namespace

std::optional<Kernel::Activation> asActivation(const Graph& graph, NodeId op) {
    // An activation's derivative has its category, but no kind.
    if (graph.meaning(op).category == Category::Activation && !graph.is(op, OpKind::Unlisted)) {
        Kernel::Activation activation{graph.meaning(op).kind};
        const std::vector<Value>& arguments = graph.op(op).arguments;
        for (std::size_t i = 1; i < arguments.size(); ++i) {
            if (const std::string& name = graph.schema(op).arguments[i]; name != "out") {
                activation.settings.emplace_back(
                    name, Argument{withTensors(arguments[i], [](NodeId) { return Register(); }).data});
            }
        }
        return activation;
    }
    const auto range = rangeOf(graph, op);
    if (range && std::isfinite(range->first) && std::isfinite(range->second)) {
        return Kernel::Activation{OpKind::Hardtanh,
                                  {{"min_val", {range->first}}, {"max_val", {range->second}}}};
    }
    return range && range->first == 0 ? std::optional(Kernel::Activation{OpKind::Relu}) : std::nullopt;
}

std::optional<Refusal> requireFixedSettings(const Graph& graph, const Matcher& matcher, NodeId op) {
    const bool hasNumbers = std::ranges::any_of(graph.op(op).arguments,
                                                [](const Value& each) { return each.number().has_value(); });
    return hasNumbers ? matcher.requireFixedNumbers({op}) : std::nullopt;
}

std::optional<Match> matchHardActivation(const Context& context, NodeId last, OpKind kind) {
    const Graph& graph = context.graph;
    if (graph.op(last).resultCount != 1 || (!isMultiplicative(graph, last) && !rangeOf(graph, last))) {
        return std::nullopt;
    }
    const Monomial product = monomialOf(graph, graph.op(last).firstResult, [&](NodeId op) {
        return op == last || graph.edgesFrom(graph.op(op).firstResult).size() == 1;
    });
    const bool gates = kind == OpKind::Hardswish;
    if (product.factors.size() != (gates ? 2 : 1) ||
        !std::ranges::all_of(product.factors, [](const auto& each) { return each.power == 1; })) {
        return std::nullopt;
    }
    for (std::size_t side = 0; side < product.factors.size(); ++side) {
        const std::optional<Ramp> ramp = rampAt(graph, product.factors[side].tensor);
        if (!ramp || !isAbout(product.coefficient * ramp->height, 1) ||
            ramp->ops.size() + product.ops.size() < 2 ||
            (gates && behind(graph, ramp->x) != behind(graph, product.factors[1 - side].tensor))) {
            continue;
        }
        Found found{.tensors = {{"x", ramp->x}}, .ops = ramp->ops};
        found.ops.insert(found.ops.end(), product.ops.begin(), product.ops.end());
        const Matcher matcher(context, found);
        // A sum that is done in place would change the x that the product then reads.
        if (gates && context.aliases.writerBetween(ramp->x, ramp->x, last)) {
            return std::nullopt;
        }
        if (auto refusal = firstRefusal(
                {matcher.obstacle(), matcher.requireFixedNumbers(found.ops), matcher.requireOneDtype()})) {
            return matcher.refuse(std::move(*refusal));
        }
        Rewrite rewrite(graph);
        rewrite.run(kind, {{"self", {ramp->x}}}, matcher.resultType());
        return matcher.accept(std::move(rewrite),
                              {.slack = ramp->slack + std::abs((product.coefficient * ramp->height) - 1)});
    }
    return std::nullopt;
}

} // namespace fusescope
