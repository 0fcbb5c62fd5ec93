// swiglu: silu(gate) * up.
#include "graph/fusion/match/matcher.h"

namespace fusescope::rules::swiglu {
namespace {

std::optional<Match> match(const Context& context, NodeId last) {
    using namespace patterns;
    static const Pattern pattern = op(OpKind::Silu, {tensor("gate")}) * tensor("up");
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found || graph.type(found->tensor("gate")).shape != graph.type(found->tensor("up")).shape ||
        !context.constants.dependsOnInput(found->tensor("up"))) {
        return std::nullopt;
    }
    return Matcher(context, *found).estimate(OpKind::Swiglu);
}

} // namespace

Rule rule() {
    return {.name = "swiglu",
            .summary = "silu(gate) * up as one kernel",
            .find = atEachOp(match),
            .after = {"add-norm", "sibling-linear"},
            .before = {"pointwise"},
            .phase = Rule::Phase::Leftovers,
            .isOneFunction = true};
}

} // namespace fusescope::rules::swiglu
