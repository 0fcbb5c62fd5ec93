#include "graph/fusion/match/monomial.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace fusescope {
namespace {

/// The powers to which an op raises its first `count` arguments.
struct Powers {
    std::size_t count = 0;
    std::array<double, 2> values{};
};

Powers powersByKind(const Graph& graph, NodeId op) {
    switch (graph.meaning(op).kind) {
    case OpKind::Mul:
        return {2, {1, 1}};
    case OpKind::Div:
        return {2, {1, -1}};
    case OpKind::Reciprocal:
        return {1, {-1}};
    case OpKind::Square:
        return {1, {2}};
    case OpKind::Sqrt:
        return {1, {0.5}};
    case OpKind::Rsqrt:
        return {1, {-0.5}};
    case OpKind::Pow: {
        const std::vector<Value>& arguments = graph.op(op).arguments;
        const std::optional<double> exponent =
            arguments.size() > 1 ? numberIn(graph, arguments[1]) : std::nullopt;
        return exponent ? Powers{1, {*exponent}} : Powers();
    }
    default:
        return {};
    }
}

void multiply(const Graph& graph, Monomial& monomial, const Value& value, double power,
              const std::function<bool(NodeId)>& opens) {
    constexpr std::size_t mostOps = 24; // Repeated squaring would otherwise take exponential time.
    if (const std::optional<double> number = numberIn(graph, value); number || !value.tensor()) {
        monomial.coefficient *= std::pow(number.value_or(NAN), power);
        return;
    }
    const NodeId source = behind(graph, value.tensor());
    const NodeId op = graph.tensor(source).producer;
    // The root of a square is not the tensor itself, so nothing is opened under a root.
    if (op && power == std::trunc(power) && monomial.ops.size() < mostOps && isMultiplicative(graph, op) &&
        opens(op)) {
        behind(graph, value.tensor(), Through::NoOps, &monomial.ops);
        monomial.ops.push_back(op);
        const Powers powers = powersByKind(graph, op);
        for (std::size_t place = 0; place < powers.count; ++place) {
            multiply(graph, monomial, graph.op(op).arguments[place], power * powers.values.at(place), opens);
        }
        return;
    }
    const auto known = std::ranges::find(
        monomial.factors, source, [&](const Monomial::Factor& each) { return behind(graph, each.tensor); });
    if (known == monomial.factors.end()) {
        monomial.factors.push_back({value.tensor(), power});
    } else {
        *known = {std::max(known->tensor, value.tensor()), known->power + power};
    }
}

} // namespace

bool isMultiplicative(const Graph& graph, NodeId op) {
    const std::size_t count = op ? powersByKind(graph, op).count : 0;
    return count > 0 && count <= graph.op(op).arguments.size() && graph.op(op).resultCount == 1 &&
           isPlainArithmetic(graph, op);
}

Monomial monomialOf(const Graph& graph, NodeId tensor, const std::function<bool(NodeId)>& opens) {
    Monomial monomial;
    multiply(graph, monomial, {tensor}, 1, opens);
    return monomial;
}

std::optional<std::pair<NodeId, double>> asShift(const Graph& graph, NodeId op) {
    if (!graph.is(op, OpKind::Add) || graph.op(op).arguments.size() < 2 || !isPlainArithmetic(graph, op)) {
        return std::nullopt;
    }
    for (const std::size_t side : {0U, 1U}) {
        const std::optional<double> number = numberIn(graph, graph.op(op).arguments[1 - side]);
        if (const NodeId tensor = graph.operandAt(op, side); tensor && number) {
            return std::pair(tensor, *number);
        }
    }
    return std::nullopt;
}

bool isAbout(double number, double wanted) {
    return std::abs(number - wanted) <= 1e-6 * std::abs(wanted);
}

} // namespace fusescope
