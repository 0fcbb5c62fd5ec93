// rotary: x * cos + rotate(x) * sin, where rotate swaps the halves of x, or its even and odd entries,
// and negates one.
#include "graph/fusion/match/matcher.h"

namespace fusescope::rules::rotary {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern halves = list({op(OpKind::Neg, {tensor("high")}), tensor("low")});
    const Pattern pairs = op(OpKind::Stack, {halves});
    const Pattern rotated = either({op(OpKind::Cat, {halves}), op(OpKind::Flatten, {pairs}),
                                    op(OpKind::Reshape, {pairs}), op(OpKind::View, {pairs})});
    return (tensor("x") * tensor("cos")) + (rotated * tensor("sin"));
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const Pattern pattern = written();
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    Matcher matcher(context, *found);
    for (const char* half : {"low", "high"}) {
        const NodeId cut = matcher.producer(found->tensor(half));
        if (!cut || !isView(graph, cut)) {
            return std::nullopt;
        }
        const NodeId whole = behind(graph, graph.firstOperand(cut));
        if (whole != behind(graph, found->tensor("x")) && whole != behind(graph, found->tensor("cos"))) {
            return std::nullopt;
        }
        matcher.take(found->tensor(half));
    }
    return matcher.estimate(OpKind::Rotary);
}

} // namespace

Rule rule() {
    return {.name = "rotary",
            .summary = "A rotary position embedding as one kernel",
            .find = atEachOp(match),
            .after = {"swiglu"},
            .before = {"pointwise"},
            .phase = Rule::Phase::Leftovers,
            .isOneFunction = true};
}

} // namespace fusescope::rules::rotary
