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

Marks markCandidates(const View& view, const std::vector<NodeId>& shown, const Fusions& fusions,
                     const Plan& applied, const Plan& preferred) {
    Marks marks;
    std::set<std::pair<std::string, std::vector<BoxId>>> drawn;
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        const auto isPreferred = [&](std::size_t other) { return preferred.contains(other); };
        if (applied.contains(index) || std::ranges::any_of(candidate.alternatives, isPreferred) ||
            (!candidate.refusal && !fusions.defaultPlan.contains(index) && !isPreferred(index))) {
            continue;
        }
        std::vector<BoxId> boxes;
        for (const NodeId op : candidate.ops) {
            if (const BoxId box = view.boxOf[shown[op.index()].index()]) {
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
