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

} // namespace fusescope
