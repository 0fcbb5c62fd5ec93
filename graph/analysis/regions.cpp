#include "graph/analysis/regions.h"

#include <algorithm>
#include <utility>

namespace fusescope {

RegionPool RegionPool::of(std::vector<Region> regions) {
    RegionPool pool{.firstId = regions.empty() ? 0 : std::ranges::min(regions, {}, &Region::id).id};
    for (Region& region : regions) {
        pool.add(region.id, pool.numberOf(region.label), region.state, region.isEstimate,
                 std::exchange(region.ops, {}));
    }
    pool.describe = [regions = std::move(regions)](Pick pick) { return regions[pick.entry]; };
    return pool;
}

std::uint32_t RegionPool::numberOf(const std::string& label) {
    return labels.try_emplace(label, labels.size()).first->second;
}

void RegionPool::add(std::size_t id, std::uint32_t label, RegionState usual, bool isEstimate,
                     std::span<const RecordedId> own) {
    std::ranges::for_each(own, [&](RecordedId op) { ops.add(op); });
    ops.close();
    entries.push_back({static_cast<std::uint32_t>(id - firstId), label, usual, isEstimate});
}

std::vector<RegionPool::Pick> RegionPool::all() const {
    std::vector<Pick> picks;
    picks.reserve(entries.size());
    for (const Entry& entry : entries) {
        picks.push_back({static_cast<std::uint32_t>(picks.size()), entry.usual});
    }
    return picks;
}

} // namespace fusescope
