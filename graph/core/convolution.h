// The settings of a convolution, whichever of its spellings was recorded.
#pragma once

#include "graph/core/graph.h"

#include <optional>

namespace fusescope {

struct Convolution {
    NodeId input;
    NodeId weight;
    NodeId bias;
    Shape kernel; ///< One size per spatial axis, as are the next three.
    Shape stride;
    Shape dilation;
    Shape padding; ///< Empty when "same" pads the two sides differently.
    std::int64_t groups = 1;
    std::int64_t inChannels = 0;
    std::int64_t outChannels = 0;
    bool transposed = false;
    bool batched = true;
};

/// Nothing if `op` is not a convolution, or its arguments could not be those of one.
std::optional<Convolution> asConvolution(const Graph& graph, NodeId op);

} // namespace fusescope
