// Puts a view's annotations onto its boxes.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

/// The ops that have a cut after them, or an alert. Their layers are not folded with others.
std::vector<NodeId> singledOutBy(const ViewOptions& options);

void annotate(View& view);

/// The op itself or, if it is folded into a weight and so is not drawn, the first op that reads that.
NodeId unfoldedReaderOf(const Graph& graph, NodeId op);

} // namespace fusescope
