#include "graph/export/outline.h"

namespace fusescope {

Outline::Outline(const Graph& graph, NodeId only) : places_(graph.size()) {
    std::vector<std::size_t> sizes(graph.size());
    for (const NodeId id : graph.ids() | std::views::reverse) {
        std::size_t& size = sizes[id.index()];
        size += graph.isOp(id) || size > 0 ? 1U : 0U;
        if (const NodeId parent = graph.parent(id); parent && size > 0) {
            sizes[parent.index()] += size;
        }
    }
    std::vector<std::size_t> next{1}; // By place, where its next child goes.
    for (const NodeId id : graph.ids()) {
        const NodeId parent = graph.parent(id);
        const bool isTop = only ? id == only : !parent;
        if (const std::size_t size = sizes[id.index()]; size > 0 && (isTop || placeOf(parent) > 0)) {
            const std::size_t place = places_[id.index()] = next[placeOf(parent)];
            next[placeOf(parent)] += size;
            next.resize(next[0]);
            next[place] = place + 1;
        }
    }
    nodes_.resize(next[0]);
    for (const NodeId id : graph.ids()) {
        nodes_[placeOf(id)] = placeOf(id) > 0 ? id : NodeId();
    }
    ends_ = std::move(next);
}

std::vector<std::size_t> Outline::childrenOf(std::size_t place) const {
    std::vector<std::size_t> children;
    for (std::size_t child = place + 1; child < endOf(place); child = endOf(child)) {
        children.push_back(child);
    }
    return children;
}

} // namespace fusescope
