#include "graph/fusion/plan/stage.h"

#include <algorithm>

namespace fusescope {

Stage Stage::of(std::shared_ptr<const Graph> recording, Phases phases) {
    if (recording->isTrainingStep()) {
        auto [graph, recorded] = projectionOf(*recording, phases);
        return {std::make_shared<const Graph>(std::move(graph)), std::move(recorded)};
    }
    std::vector<RecordedId> ids(recording->size());
    std::ranges::transform(recording->ids(), ids.begin(), [](NodeId id) { return RecordedId(id); });
    return {std::move(recording), std::move(ids)};
}

std::vector<RecordedId> Stage::recordedOps(std::span<const NodeId> ops) const {
    std::vector<RecordedId> result;
    result.reserve(ops.size());
    for (const NodeId op : ops) {
        if (const auto& fusion = graph->op(op).fusion) {
            std::ranges::transform(fusion->parts, std::back_inserter(result), &Fusion::Part::op);
        } else if (recorded[op.index()]) {
            result.push_back(recorded[op.index()]);
        }
    }
    std::ranges::sort(result);
    return result;
}

Body Stage::withRecordedOps(Body body) const {
    for (Call& call : body.calls) {
        call.recorded = call.recorded ? call.recorded : recorded[call.node.index()];
    }
    return body;
}

RecordedId Stage::firstRecordedOp(NodeId op) const {
    const std::vector<RecordedId> ops = op ? recordedOps({&op, 1}) : std::vector<RecordedId>();
    return ops.empty() ? RecordedId() : ops.front();
}

std::vector<NodeId> Stage::shownAs(std::size_t recordingSize) const {
    std::vector<NodeId> shown(recordingSize);
    for (const NodeId id : graph->ids()) {
        if (graph->isOp(id) && graph->op(id).fusion) {
            for (const Fusion::Part& part : graph->op(id).fusion->parts) {
                shown[part.op.index()] = id;
            }
        } else if (recorded[id.index()] && !shown[recorded[id.index()].index()]) {
            shown[recorded[id.index()].index()] = id;
        }
    }
    return shown;
}

} // namespace fusescope
