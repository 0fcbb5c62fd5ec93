// The text around the line that called an op, if that file is on this machine.
#pragma once

#include "graph/core/nodes.h"

namespace fusescope {

/// A recording may come from anywhere, so only a file of Python or C++ counts as source.
bool isSourceHere(const Site& site);

struct SourceLines {
    std::size_t first = 0; ///< The number of the first.
    std::vector<std::string>
        lines; ///< Without the indentation that they share. None if the file is not here.
};

/// The line, and two on each side of it.
SourceLines linesAround(const Site& site);

} // namespace fusescope
