// linear-bn: folds a batch norm with fixed statistics into the linear layer before it.
#include "graph/fusion/match/weighted.h"

namespace fusescope::rules::linear_bn {
namespace {

std::optional<Match> match(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    if (!graph.is(norm, OpKind::BatchNorm)) {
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

Rule rule() {
    return {.name = "linear-bn",
            .summary = "Folds a batch norm into the linear layer before it",
            .find = atEachOp(match)};
}

} // namespace fusescope::rules::linear_bn
