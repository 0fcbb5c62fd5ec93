#include "recorder/capture/write_log.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace fusescope {
namespace {

constexpr std::size_t fewestToJoin = 16;
/// A column is searched for among the writes to every other column.
constexpr std::size_t fewestInVain = 64;
constexpr std::size_t mostReadings = 256; ///< Enough for the keys and values of every layer in one buffer.

} // namespace

/// `visit` gets a band and a place in it, which it may erase.
template <class Bands, class Visit>
void WriteLog::forEachNear(Bands& bands, const Footprint& footprint, const Visit& visit) {
    for (auto& [key, band] : bands) {
        const auto [period, reach] = key;
        const std::int64_t low = footprint.startWithin(period) - reach + 1;
        const std::int64_t high = footprint.startWithin(period) + footprint.extentWithin(period);
        const auto visitBetween = [&, &writes = band](std::int64_t from, std::int64_t to) {
            for (auto next = writes.lower_bound(from); next != writes.end() && next->first < to;) {
                visit(writes, next++);
            }
        };
        if (period == 0) {
            visitBetween(low, high);
        } else if (high - low >= period) {
            visitBetween(0, period);
        } else {
            for (const std::int64_t shift : {-period, std::int64_t{0}, period}) {
                visitBetween(low + shift, high + shift);
            }
        }
    }
}

void WriteLog::add(Footprint footprint, NodeId op) {
    // A few writes cost little, and stay whole so that a reader has an edge from each that it overlaps.
    const bool trims = count_ >= fewestToJoin;
    std::vector<Write> trimmed;
    forEachNear(bands_, footprint, [&](Band& band, Band::iterator place) {
        const Write& old = place->second;
        if (footprint.covers(old.footprint) || (trims && footprint.beyond(old.footprint))) {
            band.erase(place);
        } else if (std::optional<Footprint> rest = trims ? old.footprint.beyond(footprint) : std::nullopt) {
            trimmed.push_back({std::move(*rest), old.op, old.number});
            band.erase(place);
        }
    });
    std::ranges::for_each(trimmed, [&](Write& write) { file(std::move(write)); });
    const Write& write = file({std::move(footprint), op, count_++});
    if (!readings_.empty()) {
        sinceReading_.push_back(write);
    }
    std::erase_if(bands_, [](const auto& band) { return band.second.empty(); });
}

const WriteLog::Write& WriteLog::file(Write write) {
    const std::int64_t period = write.footprint.period();
    const auto reach = std::bit_ceil(static_cast<std::uint64_t>(write.footprint.extentWithin(period)));
    const std::int64_t start = write.footprint.startWithin(period);
    return bands_[{period, static_cast<std::int64_t>(reach)}].emplace(start, std::move(write))->second;
}

WriteLog::Search WriteLog::search(const Footprint& footprint, std::uint32_t first) const {
    Search found;
    forEachNear(bands_, footprint, [&](const Band&, Band::const_iterator write) {
        ++found.looks;
        if (write->second.number >= first && write->second.footprint.mayOverlap(footprint)) {
            found.ops.push_back(write->second.op);
        }
    });
    std::ranges::sort(found.ops);
    return found;
}

std::vector<NodeId> WriteLog::sourcesOf(const Footprint& footprint, std::uint32_t first, const Join& join) {
    std::optional<Footprint> rest;
    const auto earlier = std::ranges::find_if(readings_ | std::views::reverse, [&](const Reading& each) {
        return each.first <= first && first < each.end && (rest = footprint.beyond(each.footprint));
    });
    auto [sources, looks] = search(rest.value_or(footprint), first);
    if (!rest) {
        if (sources.size() >= fewestToJoin || looks >= sources.size() + fewestInVain) {
            readings_.erase(readings_.begin(),
                            readings_.begin() + (readings_.size() == mostReadings ? 1 : 0));
            readings_.push_back({footprint, first, count_, sources});
        }
        return sources;
    }
    for (const Write& write : std::span(sinceReading_).last(count_ - earlier->end)) {
        if (write.footprint.mayOverlap(footprint)) {
            sources.push_back(write.op);
        }
    }
    sources.insert(sources.end(), earlier->sources.begin(), earlier->sources.end());
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    readings_.erase(std::next(earlier).base());
    readings_.push_back(
        {footprint, first, count_, sources.size() >= fewestToJoin ? std::vector{join(sources)} : sources});
    return sources;
}

} // namespace fusescope
