// Decides which siblings go onto a card, out of the way of the main path.
#pragma once

#include "graph/view/layer_tree.h"

namespace fusescope {

/// By unit, the role of the card that it goes onto, or Role::Main for none. The `units` cover the `siblings`,
/// and `shifts` say how far behind them, among the ops, each of their copies lies. No path leaves a card and
/// comes back.
std::vector<Role> bookkeepingAmong(const Graph& graph, const LayerTree& layerTree,
                                   std::span<const NodeId> siblings, const std::vector<Repeat>& units,
                                   const std::vector<std::size_t>& shifts);

/// "mask and positions", going by what the ops are.
std::string sideTitle(const Graph& graph, const LayerTree& layerTree, const std::vector<NodeId>& members);

/// Splits the units into at most `most` runs, so that the heaviest is as light as can be. Light ops in a row
/// stay together. Returns where each run ends.
std::vector<std::size_t> runsAmong(const Graph& graph, std::span<const NodeId> siblings,
                                   const std::vector<Repeat>& units, std::size_t most);

} // namespace fusescope
