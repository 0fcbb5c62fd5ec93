#include "graph/fusion/match/rule.h"

#include <algorithm>
#include <future>
#include <thread>

namespace fusescope {

Finder atEachOp(std::optional<Match> (*match)(const Context& context, NodeId op)) {
    const auto findAmong = [match](const Context& context, std::span<const NodeId> ops) {
        std::vector<Match> matches;
        for (const NodeId id : ops) {
            const Op& op = context.graph.op(id);
            if (auto found = !op.folded && op.resultCount > 0 ? match(context, id) : std::nullopt) {
                matches.push_back(std::move(*found));
            }
        }
        return matches;
    };
    return [findAmong](const Context& context, std::span<const NodeId> ops) {
        constexpr std::size_t fewestForThread = 10'000;
        static const std::size_t mostThreads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
        const std::size_t parts = std::clamp<std::size_t>(ops.size() / fewestForThread, 1, mostThreads);
        const std::size_t share = ops.size() / parts;
        const std::size_t own = ops.size() - ((parts - 1) * share);
        std::vector<std::future<std::vector<Match>>> others;
        for (std::size_t begin = own; begin < ops.size(); begin += share) {
            others.push_back(std::async(findAmong, std::cref(context), ops.subspan(begin, share)));
        }
        std::vector<Match> matches = findAmong(context, ops.first(own));
        for (auto& other : others) {
            std::ranges::move(other.get(), std::back_inserter(matches));
        }
        return matches;
    };
}

} // namespace fusescope
