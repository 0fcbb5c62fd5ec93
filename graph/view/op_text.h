// An op in a few words: what it is, and how it is set.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

struct OpText {
    std::string name;     ///< "conv2d 7×7 /2"
    std::string settings; ///< "3→64"
};

OpText describeOp(const Graph& graph, NodeId op);

} // namespace fusescope
