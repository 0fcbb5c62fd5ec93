// How many bytes an op reads and writes, if it touches each entry once.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Whether the op touches no entry: it only makes views, allocates, or is switched off.
bool isIdle(const Graph& graph, NodeId op);

/// Whether the op writes to the tensor without looking at what it held.
bool overwrites(const Graph& graph, NodeId op, NodeId tensor);

/// For an op that is not idle.
double trafficOf(const Graph& graph, NodeId op);

} // namespace fusescope
