// The formulas that the op table names for counting FLOPs.
#pragma once

#include "graph/core/graph.h"

#include <optional>

namespace fusescope {

/// Counts a multiply-add in a convolution, matrix product or attention as 2, and other work as 0.
/// Nothing if the op has no formula.
std::optional<double> flopsOf(const Graph& graph, NodeId op);

} // namespace fusescope
