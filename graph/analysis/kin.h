// The nodes that come before and after one of their kind.
#pragma once

#include "graph/core/node_maps.h"

namespace fusescope {

/// Kin are the calls of one module, the calls of one op at one line, and the tensors on one storage. The
/// graph must outlive it.
class Kin {
public:
    struct Neighbours {
        NodeId previous;
        NodeId next;
    };

    explicit Kin(const Graph& graph);

    [[nodiscard]] Neighbours of(NodeId id) const;

private:
    const Graph* graph_;
    ByOpOrLayer<Neighbours> calls_;
    std::vector<std::pair<NodeId, Neighbours>> tensors_; ///< In order. Most have no kin, and are not here.
};

} // namespace fusescope
