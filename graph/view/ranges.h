// Where folded copies differ in their sizes, the one that is drawn shows the range of each.
#pragma once

#include "graph/view/boxes.h"

namespace fusescope {

/// Fills `view.ranges`.
void addRanges(View& view, const Twins& twins);

/// "1×2×(9–47)×16". It leaves out float32, which most tensors are, and the sizes of named axes.
std::string typeLabel(const View& view, NodeId tensor, bool withSizes = false);

} // namespace fusescope
