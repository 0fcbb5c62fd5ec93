// DOT with a cluster for each open layer, which plain `dot` lays out.
#pragma once

#include "graph/core/files.h"
#include "graph/layout/page.h"

namespace fusescope {

void writeDot(Output& out, const Page& page);

} // namespace fusescope
