// The second half of making a view: boxes for tensors, and the graph's edges lifted to the boxes.
#pragma once

#include "graph/view/boxes.h"

namespace fusescope {

/// A tensor enters a box once, however many ops inside read it.
void addLinks(View& view, const LayerTree& layerTree, const Twins& twins);

/// The tensor behind any views that are hidden.
NodeId throughHiddenViews(const View& view, NodeId tensor);

/// True for a tensor that is shown as a row inside the ops that read it: a parameter or a constant.
bool isShownAsRow(const View& view, NodeId tensor);

} // namespace fusescope
