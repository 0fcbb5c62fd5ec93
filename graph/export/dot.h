// DOT with a cluster for each open layer, which plain `dot` lays out.
#pragma once

#include "graph/view/marks.h"
#include "graph/view/theme.h"

namespace fusescope {

std::string toDot(const View& view, const Marks& marks, const Theme& theme, const std::string& caption);

} // namespace fusescope
