#include "graph/fusion/match/feeders.h"

#include "graph/analysis/aliases.h"

#include <algorithm>
#include <set>

namespace fusescope {
namespace {

using Step = Rewrite::Step;

bool folds(const Rewrite& rewrite) {
    return std::ranges::count(rewrite.steps(), Step::Kind::Folded, &Step::kind) > 0;
}

} // namespace

bool onlyFeeds(const Graph& graph, NodeId op, const std::function<bool(NodeId)>& isFolded) {
    const auto feeds = [&](NodeId result) {
        return !graph.isOutput(result) && !graph.edgesFrom(result).empty() &&
               std::ranges::all_of(graph.edgesFrom(result), [&](const Edge& edge) {
                   return edge.kind == EdgeKind::Data && isFolded(edge.to);
               });
    };
    const Op& own = graph.op(op);
    return !own.folded && own.resultCount > 0 && std::ranges::all_of(graph.results(op), feeds) &&
           !own.random && own.leak == Leak::None && !writes(graph, op);
}

std::vector<NodeId> feedersOf(const Graph& graph, const std::vector<NodeId>& ops, const Rewrite& rewrite) {
    if (!folds(rewrite)) {
        return {};
    }
    std::set<NodeId, std::greater<>> makers;
    std::set<NodeId> stillRead;
    for (const Step& step : rewrite.steps()) {
        for (const Value& argument : step.arguments) {
            argument.forEachTensor([&](NodeId tensor) {
                if (const NodeId maker =
                        tensor.index() < graph.size() ? graph.tensor(tensor).producer : NodeId()) {
                    step.kind == Step::Kind::Folded ? void(makers.insert(maker))
                                                    : void(stillRead.insert(maker));
                }
            });
        }
    }
    std::set<NodeId> gone(ops.begin(), ops.end());
    std::vector<NodeId> feeders;
    for (const NodeId op : makers) { // It grows ahead of this.
        if (!gone.contains(op) && !stillRead.contains(op) && onlyFeeds(graph, op, [&](NodeId reader) {
                return gone.contains(reader) || graph.op(reader).folded;
            })) {
            gone.insert(op);
            feeders.push_back(op);
            graph.op(op).forEachOperand([&](NodeId operand) {
                if (const NodeId maker = graph.tensor(operand).producer) {
                    makers.insert(maker);
                }
            });
        }
    }
    return feeders;
}

bool mayBeFeeders(const Graph& graph, const Constants& constants, const std::vector<NodeId>& ops,
                  const Rewrite& rewrite) {
    constexpr std::size_t mostFollowed = 512;
    if (!std::ranges::all_of(ops, [&](NodeId op) { return constants.isConstant(op); })) {
        return false;
    }
    std::set<NodeId> after(ops.begin(), ops.end());
    for (const NodeId id : after) { // It grows ahead of this.
        if (after.size() > mostFollowed || (graph.isOp(id) && graph.op(id).folded)) {
            return true;
        }
        for (const Edge& edge : graph.edgesFrom(id)) {
            if (constants.isConstant(edge.to)) {
                after.insert(edge.to);
            }
        }
    }
    return folds(rewrite);
}

} // namespace fusescope
