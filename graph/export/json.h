// The JSON export. docs/formats.md lists the fields.
#pragma once

#include "graph/core/files.h"
#include "graph/core/graph.h"

namespace fusescope {

/// The whole recording, with a line for each node and edge.
void writeJson(Output& out, const Graph& graph);

} // namespace fusescope
