// SVG with real text, ids and tooltips, and no outside resources.
#pragma once

#include "graph/core/files.h"
#include "graph/layout/page.h"

namespace fusescope {

void writeSvg(Output& out, const Page& page);

/// What a web page decides of a picture inside it.
struct SvgHooks {
    std::function<std::string(Colour)> colour;
    std::function<std::string(BoxId)> attributes; ///< Of the box's element, each after a space.
};

/// It has no ids, and tooltips only where they name no layer, so that it can serve for many layers.
std::string inlineSvg(const Page& page, const SvgHooks& hooks);

} // namespace fusescope
