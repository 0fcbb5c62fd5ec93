// A recording after some fusions.
#pragma once

#include "graph/analysis/phases.h"
#include "graph/fusion/match/rule.h"

namespace fusescope {

using MatchId = Id<struct MatchTag>;

/// By the recording's ops that a fused op stands for, the nanoseconds that it was measured to take.
using FusedTimes = std::map<std::vector<RecordedId>, std::uint64_t>;

struct Stage {
    std::shared_ptr<const Graph> graph;
    /// By node, the recording's node that it is, or whose value it has. No id for the rest.
    std::vector<RecordedId> recorded;
    /// By node, the match whose rewrite made it. Matches are numbered as they are applied.
    std::vector<MatchId> madeBy;
    std::size_t matchCount = 0;
    std::shared_ptr<const FusedTimes> times; ///< For the ops that later rewrites make. It may be null.

    /// Of a training step, it has only some of the ops.
    static Stage of(std::shared_ptr<const Graph> recording, Phases phases = Phases::Forward);
    /// The recording's ops that these ops stand for, in order.
    [[nodiscard]] std::vector<RecordedId> recordedOps(std::span<const NodeId> ops) const;
    /// A body that a rewrite composed of this stage's ops, with its calls told which of the recording's they
    /// are.
    [[nodiscard]] Body withRecordedOps(Body body) const;
    /// The first recorded op that this one stands for. No id for no id, or for an op that stands for none.
    [[nodiscard]] RecordedId firstRecordedOp(NodeId op) const;
    /// By node of the recording, the node that is it or has fused it.
    [[nodiscard]] std::vector<NodeId> shownAs(std::size_t recordingSize) const;
};

} // namespace fusescope
