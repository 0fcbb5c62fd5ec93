// The third step of a scope's layout: the main path and the long wires are made straight, which also
// lines up the ports of frames, and the rest moves as near to its neighbours as it can.
#pragma once

#include "graph/layout/grid.h"

namespace fusescope {

/// Sets each cell's x.
void placeCells(Grid& grid);

/// For the canvas. Moves the inputs and the outputs in, so that they widen it only if they must.
void tuckEnds(Grid& grid);

} // namespace fusescope
