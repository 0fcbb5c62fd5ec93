// Places where the recording may lack something that the pass did, so that no gap is silent.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// The recorder's own notes, and a sentence for each sign of work that the dispatcher did not see.
std::vector<std::string> caveatsOf(const Graph& graph);

} // namespace fusescope
