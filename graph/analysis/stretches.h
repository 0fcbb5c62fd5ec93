// Finds where a pass does exactly the same thing many times over, so that a few of those times can stand for
// all.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// `count` copies of `period` nodes each, from the node with the index `first`.
///
/// This is stricter than a Repeat. Copies may differ only in times, in statistics, and in which modules and
/// weights are theirs. Whatever a copy refers to is either near it, and then in the same place for each copy,
/// or comes before the stretch, and then is the same for all. No copy has an input or an output of the model.
struct Stretch {
    static constexpr std::size_t reach = 2; ///< How many periods count as near.

    std::size_t first = 0;
    std::size_t period = 0;
    std::size_t count = 0;
};

/// They are in order and do not overlap. Each begins with a layer. This takes linear time, and so may miss
/// some.
std::vector<Stretch> stretchesOf(const Graph& graph, std::size_t fewestCopies);

} // namespace fusescope
