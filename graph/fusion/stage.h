// A recording after some fusions, and the step from one such graph to the next.
#pragma once

#include "graph/fusion/rule.h"

namespace fusescope {

struct Stage {
    std::shared_ptr<const Graph> graph;
    /// By node, the recording's node that it is. No id for what a rewrite made.
    std::vector<NodeId> recorded;

    static Stage of(std::shared_ptr<const Graph> recording);
    /// The recording's ops that these ops stand for, in order.
    [[nodiscard]] std::vector<NodeId> recordedOps(std::span<const NodeId> ops) const;
};

/// Replaces each match, which must be legal and share no op with another. Every layer stays, even if
/// it is left empty. The builder checks each node, so the result is valid or this throws.
Stage applyMatches(const Stage& stage, std::string_view rule, const std::vector<Match>& matches);

} // namespace fusescope
