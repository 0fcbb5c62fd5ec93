#include "graph/fusion/match/rule.h"

#include <algorithm>
#include <future>
#include <thread>

namespace fusescope {

std::vector<Match> inThreads(std::size_t count, std::size_t fewestForThread, const MatchAt& matchAt) {
    const auto findAmong = [&](std::size_t begin, std::size_t end) {
        std::vector<Match> matches;
        for (std::size_t index = begin; index < end; ++index) {
            if (auto found = matchAt(index)) {
                matches.push_back(std::move(*found));
            }
        }
        return matches;
    };
    static const std::size_t mostThreads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
    const std::size_t parts = std::clamp<std::size_t>(count / fewestForThread, 1, mostThreads);
    const std::size_t share = count / parts;
    const std::size_t own = count - ((parts - 1) * share);
    std::vector<std::future<std::vector<Match>>> others;
    for (std::size_t begin = own; begin < count; begin += share) {
        others.push_back(std::async(findAmong, begin, begin + share));
    }
    std::vector<Match> matches = findAmong(0, own);
    for (auto& other : others) {
        std::ranges::move(other.get(), std::back_inserter(matches));
    }
    return matches;
}

Finder atEachOp(std::optional<Match> (*match)(const Context& context, NodeId op)) {
    return [match](const Context& context, std::span<const NodeId> ops) {
        return inThreads(ops.size(), 10'000, [&](std::size_t index) {
            const Op& op = context.graph.op(ops[index]);
            return !op.folded && op.resultCount > 0 ? match(context, ops[index]) : std::nullopt;
        });
    };
}

} // namespace fusescope
