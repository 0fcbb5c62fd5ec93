// DOT with a cluster for each open layer, which plain `dot` lays out.
#pragma once

#include "graph/core/files.h"
#include "graph/view/marks.h"
#include "graph/view/style.h"

namespace fusescope {

void writeDot(Output& out, const View& view, const Marks& marks, const Theme& theme,
              const std::string& caption);

} // namespace fusescope
