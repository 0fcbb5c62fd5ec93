// The JSON that other programs read. docs/formats.md lists the fields.
#pragma once

#include "graph/core/files.h"
#include "graph/fusion/plan.h"

namespace fusescope {

/// The whole recording, with a line for each node and edge.
void writeJson(Output& out, const Graph& graph);

void writeJson(Output& out, const Fusions& fusions);

} // namespace fusescope
