#include "graph/view/marks.h"

#include "graph/core/text.h"

#include <algorithm>

namespace fusescope {
namespace {

int levelOf(const Fusions& fusions, const Plan& applied, std::size_t candidate) {
    int level = 0;
    for (const std::size_t need : fusions.candidates[candidate].needs) {
        level = applied.contains(need) ? level : std::max(level, levelOf(fusions, applied, need) + 1);
    }
    return level;
}

} // namespace

std::vector<NodeId> shownAs(const Stage& stage, std::size_t recordingSize) {
    std::vector<NodeId> shown(recordingSize);
    for (const NodeId id : stage.graph->ids()) {
        if (stage.graph->isOp(id)) {
            for (const NodeId op : stage.recordedOps({&id, 1})) {
                shown[op.index()] = id;
            }
        } else if (const NodeId recorded = stage.recorded[id.index()]) {
            shown[recorded.index()] = id;
        }
    }
    return shown;
}

Marks markCandidates(const View& view, const Stage& stage, const Fusions& fusions, const Plan& applied) {
    const std::vector<NodeId> shown = shownAs(stage, fusions.recordingSize);
    Marks marks;
    std::set<std::pair<std::string, std::vector<BoxId>>> drawn;
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        std::vector<BoxId> boxes;
        for (const NodeId op : candidate.ops) {
            if (const BoxId box = view.boxOf[shown[op.index()].index()]; box && !applied.contains(index)) {
                boxes.push_back(box);
            }
        }
        std::ranges::sort(boxes);
        boxes.erase(std::ranges::unique(boxes).begin(), boxes.end());
        if (boxes.size() == 1 && view[boxes.front()].kind == BoxKind::ClosedLayer) {
            if (!candidate.refusal) {
                ++marks.counts[boxes.front()];
            }
        } else if (!boxes.empty() && drawn.emplace(candidate.rule, boxes).second) {
            const std::string tooltip =
                candidate.rule + (candidate.refusal ? " is blocked: " + candidate.refusal->reason : "");
            marks.outlines.push_back({index, candidate.rule, printable(tooltip),
                                      candidate.refusal.has_value(), levelOf(fusions, applied, index),
                                      std::move(boxes)});
        }
    }
    return marks;
}

} // namespace fusescope
