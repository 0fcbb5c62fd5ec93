// How many bytes of activations are live as the pass runs.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Memory is live from the op that makes it to the last that reads any view of it. Inputs are live
/// throughout, and outputs to the end. Parameters, buffers and what autograd keeps are not counted, and
/// Python may hold a tensor longer than the graph needs it.
struct MemoryUse {
    MemoryUse() = default;
    explicit MemoryUse(const Graph& graph);

    std::vector<double> live; ///< While each op runs, by its position in Graph::ops().
    double peak = 0;
    NodeId peakOp;
    std::vector<NodeId> atPeak; ///< The tensor that began each piece of memory, largest first.
};

} // namespace fusescope
