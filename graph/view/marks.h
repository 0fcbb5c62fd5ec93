// Where fusion candidates fall in a view.
#pragma once

#include "graph/fusion/plan/plan.h"
#include "graph/view/view.h"

namespace fusescope {

/// A candidate whose ops are in more than one box, or are one op box.
struct Mark {
    std::size_t candidate = 0; ///< The first, where folded copies share a mark.
    std::string rule;
    std::string tooltip;
    bool blocked = false;
    int level = 0; ///< How many other marks it surrounds, one inside another.
    std::vector<BoxId> boxes;
};

struct Marks {
    std::vector<Mark> outlines;
    std::map<BoxId, std::size_t> counts; ///< The legal candidates wholly inside each closed layer.
};

/// The view shows a graph in which the candidates of `applied` are fused already, and `shown` maps the
/// recording's nodes to it. Of alternatives, the one in `preferred` is marked, or else the default one.
Marks markCandidates(const View& view, const std::vector<NodeId>& shown, const Fusions& fusions,
                     const Plan& applied, const Plan& preferred);

} // namespace fusescope
