// Whether the ops of one pass give the model's result on another input too.
#pragma once

#include "recorder/replay/repetition.h"

namespace fusescope {

/// Finishes the sentence "A later pass …" if the ops of the `first` pass give its own result, but not that of
/// the pass in `later` that stops at `end`. That one began from the same tensors. Otherwise empty.
std::string missedResult(const std::shared_ptr<const Graph>& first, const KeptPass& keptFirst,
                         const Graph& later, const KeptPass& keptLater, PassStart end);

} // namespace fusescope
