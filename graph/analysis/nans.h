// Where the first NaN of a pass came from, by the statistics of its tensors.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// The op that first made a NaN or, if one came from outside, the tensor that held it. No id if the
/// recording has no statistics, or no NaN.
NodeId firstNan(const Graph& graph);
/// Sentences about it and, if it does no harm, about the first that does. Empty if there is none.
std::string nanText(const Graph& graph);

} // namespace fusescope
