#include "graph/analysis/twin_pass.h"

#include "graph/analysis/alignment.h"
#include "graph/core/text.h"
#include <algorithm>
#include <array>

namespace fusescope {
namespace {

/// Hashes of an op's name with its results' types, and of that with its operands' too.
std::vector<std::array<std::size_t, 2>> likenessesOf(const Graph& graph, std::span<const NodeId> ops) {
    std::vector<std::array<std::size_t, 2>> all;
    const std::hash<std::string> hash;
    for (const NodeId op : ops) {
        std::string text = graph.meaning(op).name;
        const auto add = [&](NodeId tensor) { text += typeText(graph.type(tensor)) + ","; };
        std::ranges::for_each(graph.results(op), add);
        all.push_back({hash(text)});
        graph.op(op).forEachOperand(add);
        all.back()[1] = hash(text);
    }
    return all;
}

} // namespace

std::vector<std::pair<NodeId, NodeId>> pairWithTwin(const Graph& recording, std::span<const NodeId> ops,
                                                    const Graph& twin) {
    constexpr int perfect = 3;
    const auto ours = likenessesOf(recording, ops);
    const auto theirs = likenessesOf(twin, twin.ops());
    const Fit fit = [&](std::size_t a, std::size_t b) {
        return ours[a][1] == theirs[b][1] ? perfect : ours[a][0] == theirs[b][0] ? 2 : 0;
    };
    std::vector<std::pair<NodeId, NodeId>> pairs;
    for (const auto& [a, b] : align(ours.size(), theirs.size(), fit, perfect)) {
        pairs.emplace_back(ops[a], twin.ops()[b]);
    }
    return pairs;
}

} // namespace fusescope
