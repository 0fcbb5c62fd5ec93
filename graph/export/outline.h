// Numbers layers and ops so that all inside a layer follow it. Then one list of offsets serves every layer of
// one structure.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

class Outline {
public:
    /// Place 0 stands for the whole pass. Inside it is the layer `only` or, for no id, everything.
    Outline(const Graph& graph, NodeId only);

    [[nodiscard]] std::size_t size() const { return nodes_.size(); }
    /// No id for place 0.
    [[nodiscard]] NodeId operator[](std::size_t place) const { return nodes_[place]; }
    /// 0 for a node that is not in it, as a layer without ops is not.
    [[nodiscard]] std::size_t placeOf(NodeId id) const { return id ? places_[id.index()] : 0; }
    /// The first place after those inside it.
    [[nodiscard]] std::size_t endOf(std::size_t place) const { return ends_[place]; }
    [[nodiscard]] std::vector<std::size_t> childrenOf(std::size_t place) const;

private:
    std::vector<NodeId> nodes_;
    std::vector<std::size_t> places_;
    std::vector<std::size_t> ends_;
};

} // namespace fusescope
