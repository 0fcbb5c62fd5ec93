#include "graph/fusion/plan/stage.h"

#include <algorithm>

namespace fusescope {

Stage Stage::of(std::shared_ptr<const Graph> recording, Phases phases) {
    if (recording->isTrainingStep()) {
        auto [graph, recorded] = projectionOf(*recording, phases);
        return {std::make_shared<const Graph>(std::move(graph)), Renumbering(std::move(recorded))};
    }
    const std::size_t size = recording->size();
    return {std::move(recording), Renumbering<RecordedId>::identity(size)};
}

std::vector<RecordedId> Stage::recordedOps(std::span<const NodeId> ops) const {
    std::vector<RecordedId> result;
    result.reserve(ops.size());
    for (const NodeId op : ops) {
        if (const auto& fusion = graph->op(op).fusion) {
            std::ranges::transform(fusion->parts, std::back_inserter(result), &Fusion::Part::op);
        } else if (recorded[op]) {
            result.push_back(recorded[op]);
        }
    }
    std::ranges::sort(result);
    return result;
}

Body Stage::withRecordedOps(Body body) const {
    for (Call& call : body.calls) {
        call.recorded = call.recorded ? call.recorded : recorded[call.node];
    }
    return body;
}

RecordedId Stage::firstRecordedOp(NodeId op) const {
    const std::vector<RecordedId> ops = op ? recordedOps({&op, 1}) : std::vector<RecordedId>();
    return ops.empty() ? RecordedId() : ops.front();
}

Renumbering<NodeId> Stage::shownAs(std::size_t recordingSize) const {
    if (recorded.isIdentity()) {
        return Renumbering<NodeId>::identity(recordingSize);
    }
    std::vector<NodeId> shown(recordingSize);
    for (const NodeId id : graph->ids()) {
        if (graph->isOp(id) && graph->op(id).fusion) {
            for (const Fusion::Part& part : graph->op(id).fusion->parts) {
                shown[part.op.index()] = id;
            }
        } else if (recorded[id] && !shown[recorded[id].index()]) {
            shown[recorded[id].index()] = id;
        }
    }
    return Renumbering(std::move(shown));
}

} // namespace fusescope
