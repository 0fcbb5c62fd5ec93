// SVG with real text, ids and tooltips, and no outside resources.
#pragma once

#include "graph/core/files.h"
#include "graph/layout/page.h"

namespace fusescope {

void writeSvg(Output& out, const Page& page);

} // namespace fusescope
