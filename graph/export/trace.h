// A recording in Chrome's Trace Event Format, for Perfetto.
#pragma once

#include "graph/core/files.h"
#include "graph/core/graph.h"

namespace fusescope {

/// Ops are set end to end. The gaps between them were Python and the recorder, and a warm time has no start.
void writeTrace(Output& out, const Graph& recording);

} // namespace fusescope
