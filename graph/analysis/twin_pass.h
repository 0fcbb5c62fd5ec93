// Finds the ops of a recording in another run of the same code, which may leave some out and add others.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Pairs of an op among `ops`, which are the recording's, and the op of `twin` that it is. They are in order.
std::vector<std::pair<NodeId, NodeId>> pairWithTwin(const Graph& recording, std::span<const NodeId> ops,
                                                    const Graph& twin);

} // namespace fusescope
