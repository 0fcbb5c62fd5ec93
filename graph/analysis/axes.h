// Names for the axes of a recording's inputs: `--dims`.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// By input tensor, a name or an empty string for each axis.
using AxisNames = std::map<NodeId, std::vector<std::string>>;

/// The key of the fact that holds a recording's `--dims` values, one on each line.
constexpr const char* dimsFact = "dims";

/// Throws UsageError unless `dims` reads as "[NAME=]A,B,…".
void checkDimsSyntax(const std::string& dims);

/// Applies each line of `dims` to the input that it names, or to the next. Throws UsageError if one
/// does not fit its input, or a name would stand for two sizes.
AxisNames nameAxes(const Graph& graph, std::string_view dims);

/// The names that the recording was made with; none if they do not fit it.
AxisNames recordedAxisNames(const Graph& graph);

} // namespace fusescope
