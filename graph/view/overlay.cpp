#include "graph/view/overlay.h"

#include <algorithm>

namespace fusescope {

Overlay::Overlay(const Graph& graph, const RegionPool& regions, const Renumbering<NodeId>& shownAs)
    : pool(regions), shown(shownAs), opCount_(graph.ops().size()) {
    std::vector<bool> isListed(opCount_);
    positions_.reserve(pool.entries.size(), pool.ops.all().size());
    for (std::size_t entry = 0; entry < pool.entries.size(); ++entry) {
        for (const RecordedId recorded : pool.ops[entry] | std::views::reverse) {
            if (const NodeId op = shown[recorded]; op && !isListed[graph.positionOf(op)]) {
                isListed[graph.positionOf(op)] = true;
                positions_.add(static_cast<std::uint32_t>(graph.positionOf(op)));
            }
        }
        positions_.close();
        for (const std::uint32_t position : opsOf(entry)) {
            isListed[position] = false; // One op may be in several.
        }
    }
}

void Overlay::pick(std::vector<RegionPool::Pick> drawn) {
    picks_ = std::move(drawn);
    const bool hasTicks = std::ranges::count(picks_, RegionState::Fused, &RegionPool::Pick::state) > 0;
    ticks_.assign(hasTicks ? opCount_ : 0, 0);
    const std::span ticks(ticks_);
    for (const auto [entry, state] : picks_) {
        if (state == RegionState::Fused) {
            const std::uint32_t tick = pool.entries[entry].label + 1;
            std::ranges::for_each(opsOf(entry), [=](std::uint32_t position) { ticks[position] = tick; });
        }
    }
}

} // namespace fusescope
