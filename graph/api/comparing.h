// How the two sides of a diff are drawn.
#pragma once

#include "graph/analysis/diff.h"
#include "graph/view/view.h"

namespace fusescope {

/// `options` with the colours of one side's changes.
ViewOptions withChanges(ViewOptions options, const std::shared_ptr<const Diff>& diff, bool isAfter);

/// Opens the layers around the first few changes, on both sides.
void openChanges(ViewOptions& options, const Graph& before, const Graph& after, const Diff& diff);

} // namespace fusescope
