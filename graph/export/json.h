// The JSON that other programs read. docs/formats.md lists the fields.
#pragma once

#include "graph/fusion/plan.h"

namespace fusescope {

/// The whole recording, with a line for each node and edge.
std::string toJson(const Graph& graph);

std::string toJson(const Fusions& fusions);

} // namespace fusescope
