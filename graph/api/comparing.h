// Two recordings side by side: what differs, and how each side is drawn.
#pragma once

#include "graph/analysis/divergence.h"
#include "graph/view/view.h"

namespace fusescope {

struct Differences {
    /// It compares the values too if both recordings have sketches of them.
    Differences(const Graph& before, const Graph& after);

    /// `options` with the colours of one side's errors or, without values, of its changes.
    [[nodiscard]] ViewOptions colouring(ViewOptions options, bool isAfter) const;
    /// Opens the layers around the first few changes, on both sides, unless it is known where the values
    /// part.
    void openChanges(ViewOptions& options, const Graph& before, const Graph& after) const;

    std::shared_ptr<const Diff> diff;
    std::shared_ptr<const ValueDiff> values; ///< It may be null.

private:
    std::array<std::shared_ptr<const Heat>, 2> errors_;
};

} // namespace fusescope
