// The pictures of the HTML export. resources/page/types.d.ts describes them.
#pragma once

#include "graph/export/outline.h"
#include "graph/export/shelved.h"
#include "graph/export/svg.h"
#include "graph/export/tour.h"

namespace fusescope {

class HtmlSheets {
public:
    HtmlSheets(const Graph& recording, const Outline& outline) : recording_(recording), outline_(outline) {}

    /// Adds the picture of what is inside that place, and returns its index.
    std::size_t add(const Plate& plate, std::size_t place);
    /// Its colours are variables, which stand for the entries of the palette.
    std::string svgOf(const Scene& scene, const std::function<std::string(BoxId)>& attributes);

    Shelved sheets;
    Shelved palette; ///< Pairs of a light colour and a dark one.

private:
    const Graph& recording_;
    const Outline& outline_;
    std::map<std::pair<Colour, Colour>, std::size_t> pairs_;
};

} // namespace fusescope
