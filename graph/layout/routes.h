// The last step of a scope's layout: heights, the frame around it, and the wires' paths. Wires run
// vertically through rows, and only ever sideways in the gaps between, so none crosses a box.
#pragma once

#include "graph/layout/grid.h"

namespace fusescope {

/// Sizes the rows and the frame, and draws the wires: straight through rows, curved in the gaps.
ScopeLayout route(const ScopeProblem& problem, Grid grid);

} // namespace fusescope
