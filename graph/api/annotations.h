// What a picture shows of torch.compile and of a training step, in terms of the graph that is drawn.
#pragma once

#include "graph/analysis/compiled.h"
#include "graph/core/renumbering.h"
#include "graph/view/view.h"

namespace fusescope {

/// For `ColourBy::Saved` or `ColourBy::Gradient`.
Heat heatOf(const Graph& recording, ColourBy colourBy);

/// `shownAs` gives that graph's node for each of the recording's, and `size` is its own. `compiled` may be
/// null. The heat and the changes that `view` has are the recording's, and are carried over.
void addAnnotations(ViewOptions& view, const Graph& recording, const Compiled* compiled,
                    const Renumbering<NodeId>& shownAs, std::size_t size);

/// Opens the layers around the first few cuts and alerts, unless the user has said otherwise.
void openAroundAnnotations(ViewOptions& view, const Graph& shown);

} // namespace fusescope
