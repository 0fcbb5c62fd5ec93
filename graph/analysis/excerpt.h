// A few ops of a graph, as a graph of their own.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// `ops` are in order. What they read from other ops becomes an input. It has no outputs and no layers.
Graph excerptOf(const Graph& graph, std::span<const NodeId> ops);

} // namespace fusescope
