// swiglu: silu(gate) * up.
#include "graph/fusion/matcher.h"
#include "graph/fusion/rules/rules.h"

namespace fusescope::rules {
namespace {

std::optional<Match> match(const Context& context, NodeId last) {
    using namespace patterns;
    static const Pattern pattern = op("silu", {tensor("gate")}) * tensor("up");
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found || graph.type(found->tensor("gate")).shape != graph.type(found->tensor("up")).shape ||
        !context.constants.dependsOnInput(found->tensor("up"))) {
        return std::nullopt;
    }
    return Matcher(context, *found).estimate("swiglu");
}

} // namespace

Rule swiglu() {
    return {"swiglu",      "silu(gate) * up as one kernel", atEachOp(match), {"sibling-linear"},
            {"pointwise"}, Rule::Phase::Leftovers};
}

} // namespace fusescope::rules
