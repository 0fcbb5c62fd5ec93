#include "graph/fusion/match/hoist.h"

#include "graph/core/node_text.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace fusescope {
namespace {

/// How a node that the pattern needs leads into it.
struct Path {
    NodeId into;    ///< The pattern's op.
    NodeId through; ///< The op on the way that is nearest to the node, if there is one.
    EdgeKind kind;  ///< Of an edge on the way that is not data, if there is one.
};

Refusal leavesAndReturns(const Graph& graph, NodeId from, const Path& path) {
    const std::string ends = fmt::format("{} and {}", mention(graph, from), mention(graph, path.into));
    const std::string between =
        path.through ? mention(graph, path.through) : "another tensor on the same memory";
    if (path.kind == EdgeKind::Order) {
        return {fmt::format(
                    "{} must run between {}, because they draw random numbers or change one state in turn",
                    between, ends),
                path.through};
    }
    return {fmt::format("the ops are not convex: a path between {} leaves them and re-enters through {}",
                        ends, between),
            path.through};
}

/// A write that moves ahead must not pass an op that still uses the memory as it was.
std::optional<Refusal> passedReader(const Graph& graph, NodeId first, const std::set<NodeId>& moving) {
    std::map<StorageId, NodeId> lastWriters;
    for (const NodeId op : moving | std::views::filter([&](NodeId id) { return graph.isOp(id); })) {
        for (const Value& argument : graph.op(op).arguments) {
            argument.forEachTensor([&](NodeId tensor) {
                if (argument.written) {
                    lastWriters[graph.tensor(tensor).storage] = op;
                }
            });
        }
    }
    for (auto op = std::ranges::upper_bound(graph.ops(), first);
         !lastWriters.empty() && op != graph.ops().end() && *op < *moving.rbegin(); ++op) {
        for (const NodeId operand :
             moving.contains(*op) ? std::vector<NodeId>() : distinctOperands(graph, *op)) {
            const auto writer = lastWriters.find(graph.tensor(operand).storage);
            if (writer != lastWriters.end() && writer->second > *op && !isView(graph, *op)) {
                return Refusal{fmt::format("{} reads a tensor in between that {} then writes to",
                                           mention(graph, *op), mention(graph, writer->second)),
                               *op};
            }
        }
    }
    return std::nullopt;
}

/// An op of the pattern now runs after those that moved ahead, and before all the others.
std::optional<Refusal> passedWriter(const Context& context, const Matcher& matcher,
                                    const std::set<NodeId>& moving) {
    const Graph& graph = context.graph;
    const NodeId first = matcher.ops().front();
    for (const NodeId node : moving) {
        for (const NodeId operand :
             graph.isOp(node) ? distinctOperands(graph, node) : std::vector<NodeId>()) {
            for (const NodeId writer : context.aliases.writers(operand)) {
                const bool passes = !moving.contains(writer) || (!matcher.has(node) && matcher.has(writer));
                if (first <= writer && writer < node && passes) {
                    return Refusal{fmt::format("{} writes to an operand of {} in between",
                                               mention(graph, writer), mention(graph, node)),
                                   writer};
                }
            }
        }
    }
    return std::nullopt;
}

} // namespace

std::variant<std::vector<NodeId>, Refusal> hoistFor(const Context& context, const Matcher& matcher) {
    const Graph& graph = context.graph;
    const NodeId first = matcher.ops().front();
    std::map<NodeId, Path> needed;
    std::vector<std::pair<NodeId, Path>> pending;
    for (const NodeId op : matcher.ops()) {
        pending.push_back({op, {op, {}, EdgeKind::Data}});
    }
    while (!pending.empty()) {
        const auto [node, path] = pending.back();
        pending.pop_back();
        for (const Edge& edge : graph.edgesInto(node)) {
            const NodeId source = graph.isOp(edge.from) ? edge.from : graph.tensor(edge.from).producer;
            const Path longer{path.into,
                              graph.isOp(edge.from) && !matcher.has(source) ? source : path.through,
                              edge.kind == EdgeKind::Data ? path.kind : edge.kind};
            if (matcher.has(source) && !matcher.has(node)) {
                return leavesAndReturns(graph, source, longer);
            }
            if (!matcher.has(source) && edge.from > first && needed.try_emplace(edge.from, longer).second) {
                pending.emplace_back(edge.from, longer);
            }
        }
    }
    if (auto refusal = matcher.crossedWrite()) {
        return *refusal;
    }
    std::set<NodeId> moving(matcher.ops().begin(), matcher.ops().end());
    std::vector<NodeId> hoisted;
    for (const auto& [node, path] : needed) {
        hoisted.push_back(node);
        moving.insert(node);
    }
    if (auto refusal = passedWriter(context, matcher, moving)) {
        return *refusal;
    }
    if (auto refusal = passedReader(graph, first, moving)) {
        return *refusal;
    }
    return hoisted;
}

} // namespace fusescope
