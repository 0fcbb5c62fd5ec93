// Searches a graph by text, and follows its edges.
#pragma once

#include "graph/layout/drawing.h"

#include <QString>

namespace fusescope {

/// The layers and ops, in order, whose name, class, source line, or an operand's name or a result's dtype
/// or shape holds `query`, in any case. Throws UsageError for a regular expression that is malformed.
std::vector<NodeId> findNodes(const Graph& graph, const QString& query, bool isPattern);

/// Lights the boxes of `starts`, and all that they depend on or that depends on them.
Spotlight trace(const View& view, const std::vector<NodeId>& starts, bool upstream);

} // namespace fusescope
