#include "graph/view/op_digest.h"

#include "graph/analysis/cost.h"
#include "graph/analysis/parameters.h"

#include <algorithm>
#include <utility>

namespace fusescope {

OpDigest::OpDigest(const Graph& graph, const Constants& constants) {
    traits.reserve(graph.ops().size());
    earliest_.reserve(graph.ops().size());
    const Parameters parameters(graph);
    std::unordered_map<NodeId, std::uint32_t> readUntil;
    for (std::uint32_t position = 0; const NodeId op : graph.ops()) {
        traits.push_back({graph.meaning(op).category, isView(graph, op), graph.op(op).folded,
                          runsInEveryPass(graph, op),
                          graph.op(op).leak != Leak::None && constants.dependsOnInput(op)});
        std::uint32_t earliest = position + 1;
        for (const Edge& edge : graph.edgesInto(op)) {
            const bool isTensor = graph.isTensor(edge.from);
            if (const NodeId read = edge.kind == EdgeKind::Data ? parameters.of(edge.from) : NodeId();
                read && countsParameters(graph, op)) {
                reads_.push_back({position, read, std::exchange(readUntil[read], position + 1)});
            }
            if (isTensor && isConstantLeaf(graph, edge.from)) {
                continue;
            }
            const NodeId maker = isTensor ? graph.tensor(edge.from).producer : edge.from;
            const std::size_t made = maker ? graph.positionOf(maker) : 0;
            earliest = std::min(earliest, maker ? static_cast<std::uint32_t>(made + 1) : 0);
            if (maker && traits[made].isView) {
                earliest = std::min(earliest, earliest_[made]);
            }
        }
        earliest_.push_back(earliest);
        ++position;
    }
}

std::span<const OpDigest::ParameterRead> OpDigest::readsIn(OpRange range) const {
    return {std::ranges::lower_bound(reads_, range.begin, {}, &ParameterRead::position),
            std::ranges::lower_bound(reads_, range.end, {}, &ParameterRead::position)};
}

bool isConstantLeaf(const Graph& graph, NodeId tensor) {
    const NodeId producer = graph.tensor(tensor).producer;
    return producer ? graph.op(producer).folded
                    : graph.tensor(tensor).origin != Origin::Input && graph.edgesInto(tensor).empty();
}

bool isPlainView(const Graph& graph, NodeId op) {
    return graph.edgesInto(op).size() == 1 && isView(graph, op);
}

} // namespace fusescope
