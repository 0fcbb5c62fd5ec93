// Whether several passes of a model, recorded one after another, are the same program.
#pragma once

#include "graph/core/graph.h"
#include "recorder/capture/kept_pass.h"

namespace fusescope {

/// Where a pass begins in a recording of several.
struct PassStart {
    std::size_t node = 0;
    std::size_t output = 0;
};

/// What a later pass does that the first did not, to finish the sentence "A later pass …". Empty if each
/// computes the same outputs and writes from its own inputs and the model's tensors. One may reuse a constant
/// that an earlier one made, as a cached table is.
std::string firstDeparture(const Graph& recording, const KeptPass& kept,
                           const std::vector<PassStart>& starts);

/// Finishes the same sentence if they write to memory that has no name and that the `first` pass did not
/// find, as when that one filled a global variable. Otherwise empty.
std::string writeToLeftOver(const Graph& recording, const KeptPass& kept, const KeptPass& first);

/// Finishes the same sentence if the ops of the `first` pass give its own result, but not that of the pass in
/// `later` that stops at `end`. That one began from the same tensors. Otherwise empty.
std::string missedResult(const std::shared_ptr<const Graph>& first, const KeptPass& keptFirst,
                         const Graph& later, const KeptPass& keptLater, PassStart end);

} // namespace fusescope
