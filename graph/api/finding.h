// Searches a graph by text, and follows its edges.
#pragma once

#include "graph/analysis/axes.h"
#include "graph/layout/drawing.h"

#include <functional>
#include <string>

namespace fusescope {

using TextFilter = std::function<bool(const std::string& text)>;

/// The layers and ops, in order, for which `accepts` takes the name, the class, the source line, an operand's
/// name, or a result's dtype and shape, with or without the names of its axes.
std::vector<NodeId> findNodes(const Graph& graph, const Axes& axes, const TextFilter& accepts);

/// `hits`, and in order among them the first part of each fused op that `accepts` takes by its name in the
/// picture, unless they lead to that op already.
std::vector<NodeId> withFusedHits(std::vector<NodeId> hits, const Graph& recording, const Graph& fused,
                                  const TextFilter& accepts);

/// Lights the boxes of `starts`, and all that they depend on or that depends on them.
Spotlight trace(const View& view, const std::vector<NodeId>& starts, bool upstream);

} // namespace fusescope
