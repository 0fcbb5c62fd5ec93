#include "graph/analysis/twin_pass.h"

#include "graph/analysis/alignment.h"
#include "graph/core/node_text.h"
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

/// Eagerly, torch may run a whole attention as one op, which it writes out when it compiles. Several in a row
/// are alike.
void pairFastPaths(std::vector<std::pair<NodeId, NodeId>>& pairs, const Graph& recording,
                   std::span<const NodeId> ours, std::span<const NodeId> theirs) {
    std::vector<NodeId> whole;
    std::ranges::copy_if(ours, std::back_inserter(whole),
                         [&](NodeId op) { return recording.meaning(op).quirk == Quirk::FastPath; });
    for (std::size_t i = 0; !whole.empty() && theirs.size() % whole.size() == 0 && i < theirs.size(); ++i) {
        pairs.emplace_back(whole[i * whole.size() / theirs.size()], theirs[i]);
    }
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
    std::pair<std::size_t, std::size_t> next;
    const auto passOver = [&](std::size_t a, std::size_t b) {
        pairFastPaths(pairs, recording, ops.subspan(next.first, a - next.first),
                      std::span(twin.ops()).subspan(next.second, b - next.second));
        next = {a + 1, b + 1};
    };
    for (const auto& [a, b] : align(ours.size(), theirs.size(), fit, perfect)) {
        passOver(a, b);
        pairs.emplace_back(ops[a], twin.ops()[b]);
    }
    passOver(ours.size(), theirs.size());
    return pairs;
}

} // namespace fusescope
