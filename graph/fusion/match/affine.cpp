#include "graph/fusion/match/affine.h"

namespace fusescope {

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
    using enum Affine::Kind;
    // What each op is with y first, and with y second.
    static const std::map<std::string_view, std::vector<Affine::Kind>> kinds{
        {"mul", {Times, Times}}, {"div", {Over}},         {"add", {Plus, Plus}},
        {"sub", {Minus, From}},  {"rsub", {From, Minus}}, {"neg", {Times}}};
    const Graph& graph = context.graph;
    const auto known = graph.meaning(op).category == Category::Elementwise
                           ? kinds.find(graph.meaning(op).name)
                           : kinds.end();
    const std::vector<Value>& arguments = graph.op(op).arguments;
    for (std::size_t at = 0; known != kinds.end() && at < std::min(known->second.size(), arguments.size());
         ++at) {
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
            return Affine{known->second[at], operand, at, other};
        }
    }
    return std::nullopt;
}

Verdict requireFixed(const Graph& graph, const Matcher& matcher, const Affine& affine, NodeId op) {
    if (affine.constant.tensor()) {
        return matcher.requireConstant(op, {graph.schema(op).arguments[1 - affine.operandAt]});
    }
    return graph.op(op).arguments.size() > 1 ? matcher.requireFixedNumbers({op}) : Verdict();
}

} // namespace fusescope
