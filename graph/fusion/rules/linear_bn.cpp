// linear-bn: folds a batch norm with fixed statistics into the linear layer before it.
#include "graph/fusion/rules/rules.h"
#include "graph/fusion/weighted.h"

namespace fusescope::rules {
namespace {

std::optional<Match> match(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    if (graph.meaning(norm).name != "batch_norm") {
        return std::nullopt;
    }
    Matcher matcher(context, norm);
    const auto weighted = takeWeighted(graph, matcher, graph.firstOperand(norm));
    if (!weighted || weighted->conv) {
        return std::nullopt;
    }

    return foldBatchNorm(graph, matcher, *weighted, norm);
}

} // namespace

Rule linearBn() {
    return {"linear-bn", "Folds a batch norm into the linear layer before it", atEachOp(match)};
}

} // namespace fusescope::rules
