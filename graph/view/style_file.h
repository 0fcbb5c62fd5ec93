// Reads a style file: JSON, with comments allowed.
#pragma once

#include "graph/view/style.h"

namespace fusescope {

/// Throws Error with the file's name and the line of the first mistake.
Style parseStyle(std::string_view text, const std::string& fileName);

} // namespace fusescope
