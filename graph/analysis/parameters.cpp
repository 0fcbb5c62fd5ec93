#include "graph/analysis/parameters.h"

#include "graph/analysis/aliases.h"

#include <algorithm>

namespace fusescope {
namespace {

bool isParameterOrStandIn(const Tensor& tensor) {
    return tensor.origin == Origin::Parameter || tensor.standsIn;
}

/// The tensor that an op changed in place to make this one, or no id.
NodeId versionBefore(const Graph& graph, NodeId tensor) {
    const NodeId op = graph.tensor(tensor).producer;
    const NodeId operand =
        op && graph.meaning(op).inPlace && !isView(graph, op) ? graph.firstOperand(op) : NodeId();
    return operand && graph.tensor(operand).storage == graph.tensor(tensor).storage ? operand : NodeId();
}

} // namespace

Parameters::Parameters(const Graph& graph) : graph_(graph) {
    std::vector<NodeId> nodes;
    std::unordered_map<std::string_view, NodeId> swapped;
    for (const NodeId id : graph.ids()) {
        if (!graph.isTensor(id)) {
            continue;
        }
        if (const Tensor& tensor = graph.tensor(id); isParameterOrStandIn(tensor)) {
            nodes.push_back(id);
            if (tensor.standsIn) {
                swapped.try_emplace(tensor.name());
            }
        } else if (const NodeId before = versionBefore(graph, id); before && of(before)) {
            addLater(id, of(before));
        }
    }
    for (const NodeId id : nodes) {
        const auto first = swapped.find(graph.tensor(id).name());
        if (first != swapped.end() && first->second) {
            addLater(id, first->second);
            continue;
        }
        all_.push_back(id);
        if (first != swapped.end()) {
            first->second = id;
        }
    }
}

void Parameters::addLater(NodeId node, NodeId first) {
    firsts_.emplace(node, first);
    later_.emplace(first, node);
}

/// A version of a stand-in leads to that stand-in, and only then to the first node.
NodeId Parameters::of(NodeId tensor) const {
    if (const auto first = firsts_.find(tensor); first != firsts_.end()) {
        return of(first->second);
    }
    return isParameterOrStandIn(graph_.tensor(tensor)) ? tensor : NodeId();
}

void Parameters::forEachRead(const std::function<void(NodeId, NodeId)>& visit) const {
    std::vector<NodeId> pending;
    for (const NodeId parameter : all_) {
        pending.push_back(parameter);
        while (!pending.empty()) {
            const NodeId tensor = pending.back();
            pending.pop_back();
            const auto [begin, end] = later_.equal_range(tensor);
            std::ranges::copy(std::ranges::subrange(begin, end) | std::views::values,
                              std::back_inserter(pending));
            for (const Edge& edge : graph_.edgesFrom(tensor)) {
                if (edge.kind != EdgeKind::Data || !countsParameters(graph_, edge.to)) {
                    continue;
                }
                if (!isView(graph_, edge.to) || graph_.firstOperand(edge.to) != tensor) {
                    visit(parameter, edge.to);
                } else if (std::ranges::count(graph_.edgesInto(edge.to), EdgeKind::Escape, &Edge::kind) + 1 ==
                           std::ranges::distance(graph_.edgesInto(edge.to))) {
                    std::ranges::copy(graph_.results(edge.to), std::back_inserter(pending));
                }
            }
        }
    }
}

bool countsParameters(const Graph& graph, NodeId op) {
    return graph.op(op).phase != Phase::Backward;
}

} // namespace fusescope
