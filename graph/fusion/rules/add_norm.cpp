// add-norm: a residual sum and the layer norm or RMS norm after it. The sum stays a result, since the
// next block reads it too.
#include "graph/fusion/match/matcher.h"

namespace fusescope::rules::add_norm {
namespace {

std::optional<Match> match(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    if (!graph.is(norm, OpKind::LayerNorm) && !graph.is(norm, OpKind::RmsNorm)) {
        return std::nullopt;
    }
    Matcher matcher(context, norm);
    NodeId sum = graph.firstOperand(norm);
    if (isCast(graph, matcher.producer(sum))) {
        sum = graph.firstOperand(matcher.take(sum));
    }
    const NodeId add = matcher.producer(sum);
    if (!graph.is(add, OpKind::Add) || distinctOperands(graph, add).size() != 2 ||
        !isPlainArithmetic(graph, add)) {
        return std::nullopt;
    }
    matcher.take(sum);
    return matcher.estimate(OpKind::AddNorm, [](const Graph& read, NodeId op) {
        return read.is(op, OpKind::Add) || isNoOp(read, op);
    });
}

} // namespace

Rule rule() {
    return {.name = "add-norm",
            .summary = "A residual sum and its norm as one kernel",
            .find = atEachOp(match),
            .after = {"sibling-linear"},
            .before = {"pointwise"},
            .phase = Rule::Phase::Leftovers};
}

} // namespace fusescope::rules::add_norm
