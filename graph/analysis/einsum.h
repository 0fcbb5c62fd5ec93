// An einsum's equation, with a number for each letter.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

struct Einsum {
    using Labels = std::vector<int>; ///< One for each axis. Those of an ellipsis count back from -1.

    std::vector<NodeId> operands;
    std::vector<Labels> inputs;
    Labels output;
};

/// Nothing if the equation does not fit the operands.
std::optional<Einsum> asEinsum(const Graph& graph, NodeId op);

} // namespace fusescope
