// Ops of the recording that only prepare what a fusion folds, as those of a hand-written batch norm do. They
// run once, ahead of every call.
#pragma once

#include "graph/analysis/constants.h"
#include "graph/fusion/match/rewrite.h"

namespace fusescope {

/// Whether all that comes of the op is read by ops that `isFolded` accepts.
bool onlyFeeds(const Graph& graph, NodeId op, const std::function<bool(NodeId)>& isFolded);

/// Those that the rewrite's folded steps read, and that nothing but folded ops will read once it replaces
/// `ops`.
std::vector<NodeId> feedersOf(const Graph& graph, const std::vector<NodeId>& ops, const Rewrite& rewrite);

/// Whether another fusion may count the matched `ops` among its feeders: one that is applied already, or one
/// of the same rule.
bool mayBeFeeders(const Graph& graph, const Constants& constants, const std::vector<NodeId>& ops,
                  const Rewrite& rewrite);

} // namespace fusescope
