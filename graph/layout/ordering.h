// The second step of a scope's layout: the order within each row. The engine is not told where a
// frame's ports are, which would make its pictures much wider, so its order is then mended to suit them.
#pragma once

#include "graph/layout/grid.h"

namespace fusescope {

/// Fills the rows. Returns false if the engine failed and the plain one stood in.
bool orderRows(Grid& grid, Engine& engine);

} // namespace fusescope
