// Compares recordings that should be of one and the same pass.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Where `again` first differs from `first` in its layers, ops, arguments, shapes or small constants.
/// Empty if it does not. Times and source lines may differ.
std::string firstDifference(const Graph& first, const Graph& again);

/// The chunk that gives `first` the median times of `warm`. Throws Error if one of those ran other ops.
std::string warmTimesChunk(const Graph& first, const std::vector<std::string>& warm);

} // namespace fusescope
