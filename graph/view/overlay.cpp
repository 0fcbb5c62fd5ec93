#include "graph/view/overlay.h"

#include <algorithm>

namespace fusescope {

Overlay::Overlay(const Graph& graph, std::span<const Region> drawn, const Renumbering<NodeId>& shownAs)
    : regions(drawn), shown(shownAs) {
    std::vector<bool> isListed(graph.ops().size());
    for (std::size_t region = 0; region < regions.size(); ++region) {
        lowestId = std::min(lowestId, regions[region].id);
        for (const RecordedId recorded : regions[region].ops | std::views::reverse) {
            const NodeId op = shown[recorded];
            if (!op || isListed[graph.positionOf(op)]) {
                continue;
            }
            isListed[graph.positionOf(op)] = true;
            positions_.push_back(static_cast<std::uint32_t>(graph.positionOf(op)));
            if (regions[region].state == RegionState::Fused && !graph.op(op).fusion) {
                ticked.push_back(op);
            }
        }
        starts_.push_back(static_cast<std::uint32_t>(positions_.size()));
        for (const std::uint32_t position : opsOf(region)) {
            isListed[position] = false; // One fused op may hold the ops of two regions.
        }
    }
    std::ranges::sort(ticked);
}

} // namespace fusescope
