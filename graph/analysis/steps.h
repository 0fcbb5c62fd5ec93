// Finds a model that is called again and again, as it is when it generates.
#pragma once

#include "graph/analysis/repeats.h"

namespace fusescope {

struct Steps {
    /// A call, by its place among the siblings. What runs between calls goes with the call after it.
    struct Step {
        std::size_t begin = 0;
        std::size_t call = 0;
    };

    /// In each run the calls are alike but for sizes, and the first call is a run by itself. Empty if the
    /// siblings are no such loop.
    std::vector<std::vector<Step>> runs;
    /// Each call looks up tokens that were picked from its vocabulary after the one before.
    bool decodes = false;
};

/// Inside a layer it finds only decoding, because other loops there are part of the model.
Steps stepsAmong(const Graph& graph, const Repeats& repeats, std::span<const NodeId> siblings);

} // namespace fusescope
