// conv-bn: folds a batch norm with fixed statistics into the convolution before it.
#include "graph/core/node_text.h"
#include "graph/fusion/match/weighted.h"

#include <fmt/format.h>

namespace fusescope::rules::conv_bn {
namespace {

std::string nameOfSource(const Graph& graph, NodeId op) {
    if (!op) {
        return "outside the model";
    }
    const auto& fusion = graph.op(op).fusion; // Name what was recorded, even if it has since been fused.
    return fusion ? std::string(shortName(graph.schema(fusion->parts.back().schema).name))
                  : mention(graph, op);
}

std::optional<Match> match(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    const NodeId input = graph.firstOperand(norm);
    if (!graph.is(norm, OpKind::BatchNorm) || !input) {
        return std::nullopt;
    }
    Matcher matcher(context, norm);
    const NodeId before = matcher.producer(input);
    const auto weighted = takeWeighted(graph, matcher, input);
    if (weighted && weighted->conv) {

        return foldBatchNorm(graph, matcher, *weighted, norm);
    }
    if (weighted || graph.type(input).shape.size() < 3) {
        return std::nullopt;
    }
    return matcher.refuse(
        {fmt::format("the batch norm's input comes from {}, not straight from a convolution",
                     nameOfSource(graph, before)),
         before});
}

} // namespace

Rule rule() {
    return {.name = "conv-bn",
            .summary = "Folds a batch norm into the convolution before it",
            .find = atEachOp(match),
            .after = {"pad-conv"}};
}

} // namespace fusescope::rules::conv_bn
