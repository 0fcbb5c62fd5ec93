// The first step of a scope's layout: rows, and which wires go round the side.
#pragma once

#include "graph/layout/grid.h"

namespace fusescope {

/// Gives each child a row, and each wire its hops and detours.
Grid makeGrid(const ScopeProblem& problem);

} // namespace fusescope
