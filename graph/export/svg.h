// SVG with real text, ids and tooltips, and no outside resources.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

std::string toSvg(const Page& page);

} // namespace fusescope
