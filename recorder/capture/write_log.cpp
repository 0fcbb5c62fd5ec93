#include "recorder/capture/write_log.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace fusescope {
namespace {

constexpr std::size_t fewestToJoin = 16;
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
    forEachNear(bands_, footprint, [&](Band& band, Band::iterator write) {
        if (footprint.covers(write->second.footprint)) {
            band.erase(write);
        }
    });
    const std::int64_t period = footprint.period();
    const std::int64_t start = footprint.startWithin(period);
    const std::pair key(period, static_cast<std::int64_t>(std::bit_ceil(
                                    static_cast<std::uint64_t>(footprint.extentWithin(period)))));
    std::erase_if(bands_, [&](const auto& band) { return band.second.empty() && band.first != key; });
    const Write& write = bands_[key].emplace(start, Write{std::move(footprint), op, count_++})->second;
    if (!readings_.empty()) {
        sinceReading_.push_back(write);
    }
}

std::vector<NodeId> WriteLog::writersOf(const Footprint& footprint, std::uint32_t first) const {
    std::vector<NodeId> ops;
    forEachNear(bands_, footprint, [&](const Band&, Band::const_iterator write) {
        if (write->second.number >= first && write->second.footprint.mayOverlap(footprint)) {
            ops.push_back(write->second.op);
        }
    });
    std::ranges::sort(ops);
    return ops;
}

std::vector<NodeId> WriteLog::sourcesOf(const Footprint& footprint, std::uint32_t first, const Join& join) {
    std::optional<Footprint> rest;
    const auto earlier = std::ranges::find_if(readings_ | std::views::reverse, [&](const Reading& each) {
        return each.first <= first && first < each.end && (rest = footprint.beyond(each.footprint));
    });
    std::vector<NodeId> sources = writersOf(rest.value_or(footprint), first);
    if (!rest) {
        if (sources.size() >= fewestToJoin) {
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
