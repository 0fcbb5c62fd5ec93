#include "graph/fusion/match/group_match.h"

#include "graph/core/node_text.h"
#include "graph/fusion/match/hoist.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

/// Refuses the first two ops that differ in a trait. An op for which it is empty agrees with all.
template <class Trait>
std::optional<Refusal> disagreement(const Graph& graph, const std::vector<NodeId>& ops, const Trait& traitOf,
                                    std::string_view advice) {
    NodeId first;
    for (const NodeId op : ops) {
        const std::string trait = traitOf(op);
        first = first || trait.empty() ? first : op;
        if (!trait.empty() && trait != traitOf(first)) {
            return Refusal{fmt::format("{} runs {} and {} {}; {}", mention(graph, first), traitOf(first),
                                       mention(graph, op), trait, advice),
                           op};
        }
    }
    return std::nullopt;
}

} // namespace

Match matchGroup(const Context& context, std::vector<NodeId> ops) {
    const Graph& graph = context.graph;
    const Matcher matcher(context, std::move(ops));
    const auto modeOf = [&](NodeId op) -> std::string {
        const NodeId layer = graph.parent(op);
        return !layer ? "" : graph.layer(layer).training ? "in train mode" : "in eval mode";
    };
    const auto deviceOf = [&](NodeId op) {
        const NodeId result = graph.op(op).firstResult;
        return result ? "on " + graph.type(result).device : "";
    };
    if (auto refusal =
            firstRefusal({disagreement(graph, matcher.ops(), modeOf, "call eval() or train() on both"),
                          disagreement(graph, matcher.ops(), deviceOf, "a group has one device")})) {
        return matcher.refuse(std::move(*refusal));
    }
    auto hoisted = hoistFor(context, matcher);
    if (auto* refusal = std::get_if<Refusal>(&hoisted)) {
        return matcher.refuse(std::move(*refusal));
    }
    Match match = matcher.compose(OpKind::Group);
    match.hoisted = std::get<std::vector<NodeId>>(std::move(hoisted));
    match.claim.caveat = "Without a generated kernel it runs as its ops in order, and saves no traffic.";
    return match;
}

} // namespace fusescope
