// How many bytes an op reads and writes, if it touches each entry once.
#pragma once

#include "graph/core/graph.h"

#include <set>

namespace fusescope {

/// Whether the op touches no entry: it only makes views, allocates, or is switched off.
bool isIdle(const Graph& graph, NodeId op);

/// The operands that the op writes to without looking at what they held.
std::set<NodeId> overwrittenBy(const Graph& graph, NodeId op);

/// For an op that is not idle.
double trafficOf(const Graph& graph, NodeId op);

} // namespace fusescope
