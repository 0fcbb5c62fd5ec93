#include "graph/view/marks.h"

#include "graph/core/text.h"

#include <algorithm>
#include <set>

namespace fusescope {

Marks markRegions(const View& view, const std::vector<NodeId>& shown, const Regions& regions) {
    Marks marks{.noun = regions.noun};
    std::set<std::pair<std::string, std::vector<BoxId>>> drawn;
    for (const Region& region : regions.all) {
        std::vector<BoxId> boxes;
        for (const RecordedId op : region.ops) {
            if (const BoxId box = view.boxOf[shown[op.index()].index()]) {
                boxes.push_back(box);
            }
        }
        std::ranges::sort(boxes);
        boxes.erase(std::ranges::unique(boxes).begin(), boxes.end());
        const bool blocked = !region.blockedBy.empty();
        if (boxes.size() == 1 && view[boxes.front()].kind == BoxKind::ClosedLayer) {
            if (!blocked) {
                ++marks.counts[boxes.front()];
            }
        } else if (!boxes.empty() && drawn.emplace(region.label, boxes).second) {
            const std::string tooltip = region.label + (blocked ? " is blocked: " + region.blockedBy : "");
            marks.outlines.push_back({region.id, region.label, region.hue, printable(tooltip), blocked,
                                      region.level, std::move(boxes)});
        }
    }
    return marks;
}

} // namespace fusescope
