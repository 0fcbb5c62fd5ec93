// Where regions fall in a view.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/view/view.h"

#include <map>
#include <string>
#include <vector>

namespace fusescope {

/// A region whose ops are in more than one box, or are one op box.
struct Mark {
    std::size_t region = 0; ///< Its id: the first one's, where folded copies share a mark.
    std::string label;
    std::size_t hue = 0;
    std::string tooltip;
    bool blocked = false;
    int level = 0; ///< How many other marks it surrounds, one inside another.
    std::vector<BoxId> boxes;
};

struct Marks {
    std::vector<Mark> outlines;
    std::map<BoxId, std::size_t> counts; ///< The regions wholly inside each closed layer, unless blocked.
    std::string noun;                    ///< For what those count.
};

/// `shown` maps the recording's nodes to those of the view's graph.
Marks markRegions(const View& view, const std::vector<NodeId>& shown, const Regions& regions);

} // namespace fusescope
