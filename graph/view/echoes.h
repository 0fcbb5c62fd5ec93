// Which ops of a fold add nothing to a picture that the copy before has not added.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// How an op repeats the one in its place in the copy before.
struct Echo {
    bool ofWires : 1 = false;   ///< It reads the same nodes, or those in the same places of the copies.
    bool ofNumbers : 1 = false; ///< It has the same arguments, and its results have the same types.
};

/// `starts` are the positions at which copies of `length` ops begin. Gives the ops of all but the first, in
/// order.
std::vector<Echo> echoesOf(const Graph& graph, std::span<const std::size_t> starts, std::size_t length);

} // namespace fusescope
