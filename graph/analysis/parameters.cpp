#include "graph/analysis/parameters.h"

#include "graph/analysis/aliases.h"

#include <algorithm>

namespace fusescope {
namespace {

bool isParameterOrStandIn(const Tensor& tensor) {
    return tensor.origin == Origin::Parameter || tensor.standsIn;
}

} // namespace

Parameters::Parameters(const Graph& graph) : graph_(graph) {
    std::vector<NodeId> nodes;
    std::unordered_map<std::string_view, NodeId> swapped;
    for (const NodeId id : graph.ids()) {
        if (graph.isTensor(id) && isParameterOrStandIn(graph.tensor(id))) {
            nodes.push_back(id);
            if (graph.tensor(id).standsIn) {
                swapped.try_emplace(graph.tensor(id).name());
            }
        }
    }
    for (const NodeId id : nodes) {
        const auto first = swapped.find(graph.tensor(id).name());
        if (first != swapped.end() && first->second) {
            firsts_.emplace(id, first->second);
            later_.emplace(first->second, id);
            continue;
        }
        all_.push_back(id);
        if (first != swapped.end()) {
            first->second = id;
        }
    }
}

NodeId Parameters::of(NodeId tensor) const {
    if (!isParameterOrStandIn(graph_.tensor(tensor))) {
        return {};
    }
    const auto first = firsts_.find(tensor);
    return first != firsts_.end() ? first->second : tensor;
}

void Parameters::forEachRead(const std::function<void(NodeId, NodeId)>& visit) const {
    std::vector<NodeId> pending;
    for (const NodeId parameter : all_) {
        const auto [begin, end] = later_.equal_range(parameter);
        pending.push_back(parameter);
        std::ranges::copy(std::ranges::subrange(begin, end) | std::views::values,
                          std::back_inserter(pending));
        while (!pending.empty()) {
            const NodeId tensor = pending.back();
            pending.pop_back();
            for (const Edge& edge : graph_.edgesFrom(tensor)) {
                if (edge.kind != EdgeKind::Data || !countsParameters(graph_, edge.to)) {
                    continue;
                }
                if (!isView(graph_, edge.to) || graph_.firstOperand(edge.to) != tensor) {
                    visit(parameter, edge.to);
                } else if (graph_.edgesInto(edge.to).size() == 1) {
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
