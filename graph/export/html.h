// One file to explore a recording in a browser. Its script and styles are in resources/page.
#pragma once

#include "graph/core/files.h"
#include "graph/export/tour.h"

namespace fusescope {

/// Returns what to say of levels that were left out, or an empty string.
std::string writeHtml(Output& out, const Tour& tour);

} // namespace fusescope
