#include "graph/fusion/match/affine.h"

namespace fusescope {
namespace {

/// What the op is with y first, and with y second.
std::vector<Affine::Kind> kindsOf(OpKind op) {
    using enum Affine::Kind;
    switch (op) {
    case OpKind::Mul:
        return {Times, Times};
    case OpKind::Div:
        return {Over};
    case OpKind::Add:
        return {Plus, Plus};
    case OpKind::Sub:
        return {Minus, From};
    case OpKind::Rsub:
        return {From, Minus};
    case OpKind::Neg:
        return {Times};
    default:
        return {};
    }
}

} // namespace

std::pair<double, double> Affine::with(double entry) const {
    switch (kind) {
    case Kind::Times:
        return {entry, 0};
    case Kind::Over:
        return {1 / entry, 0};
    default:
        return {kind == Kind::From ? -1 : 1, kind == Kind::Minus ? -entry : entry};
    }
}

std::optional<Affine> asAffine(const Context& context, NodeId op, bool (*isSource)(const Graph&, NodeId)) {
    const Graph& graph = context.graph;
    const std::vector<Affine::Kind> kinds = kindsOf(graph.meaning(op).kind);
    const std::vector<Value>& arguments = graph.op(op).arguments;
    for (std::size_t at = 0; at < std::min(kinds.size(), arguments.size()); ++at) {
        const NodeId operand = arguments[at].tensor();
        const NodeId source =
            operand ? graph.tensor(behind(graph, operand, Through::Rows)).producer : NodeId();
        if (!source || !isSource(graph, source) || !isPlainArithmetic(graph, op) ||
            (at == 1 && arguments[0].written)) {
            continue;
        }
        const Value other = arguments.size() > 1 ? Value{arguments[1 - at].data} : Value{-1.0};
        const NodeId constant = other.tensor();
        if (other.number() || (constant && !context.constants.dependsOnInput(constant) &&
                               graph.tensor(behind(graph, constant, Through::Rows)).producer != source)) {
            return Affine{kinds[at], operand, at, other};
        }
    }
    return std::nullopt;
}

std::optional<Refusal> requireFixed(const Graph& graph, const Matcher& matcher, const Affine& affine,
                                    NodeId op) {
    if (affine.constant.tensor()) {
        return matcher.requireConstant(op, {graph.schema(op).arguments[1 - affine.operandAt]});
    }
    return graph.op(op).arguments.size() > 1 ? matcher.requireFixedNumbers({op}) : std::optional<Refusal>();
}

} // namespace fusescope
