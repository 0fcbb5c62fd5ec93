// A recording after some fusions.
#pragma once

#include "graph/analysis/phases.h"
#include "graph/core/renumbering.h"
#include "graph/fusion/match/rule.h"

namespace fusescope {

using MatchId = Id<struct MatchTag>;

/// By the recording's ops that a fused op stands for, the nanoseconds that it was measured to take.
using FusedTimes = std::map<std::vector<RecordedId>, std::uint64_t>;

struct Stage {
    std::shared_ptr<const Graph> graph;
    /// By node, the recording's node that it is, or whose value it has. No id for the rest.
    Renumbering<RecordedId> recorded;
    std::vector<MatchId> madeBy; ///< By position of an op. Empty before the first rewrite.
    std::size_t matchCount = 0;
    std::shared_ptr<const FusedTimes> times; ///< For the ops that later rewrites make. It may be null.
    Bodies bodies = Bodies::Whole;           ///< Likewise.
    Graph* rewritten = nullptr; ///< The graph, if a rewrite made it. The next may then use it up.

    /// Of a training step, it has only some of the ops.
    static Stage of(std::shared_ptr<const Graph> recording, Phases phases = Phases::Forward);
    /// The match whose rewrite made an op, or no id. Matches are numbered as they are applied.
    [[nodiscard]] MatchId makerOf(NodeId op) const {
        return madeBy.empty() ? MatchId() : madeBy[graph->positionOf(op)];
    }
    /// The recording's ops that these ops stand for, in order.
    [[nodiscard]] std::vector<RecordedId> recordedOps(std::span<const NodeId> ops) const;
    /// A body that a rewrite composed of this stage's ops, with its calls told which of the recording's they
    /// are.
    [[nodiscard]] Body withRecordedOps(Body body) const;
    /// The first recorded op that this one stands for. No id for no id, or for an op that stands for none.
    [[nodiscard]] RecordedId firstRecordedOp(NodeId op) const;
    /// By node of the recording, the node that is it or has fused it.
    [[nodiscard]] Renumbering<NodeId> shownAs(std::size_t recordingSize) const;
};

} // namespace fusescope
