#include "graph/api/index.h"

#include "graph/export/explaining.h"
#include "graph/export/report.h"

#include <algorithm>
#include <utility>

namespace fusescope {
namespace {

void sortRows(Index::Rows& rows, const Costs& costs) {
    std::vector<NodeId>& all = rows.sorted.front();
    rows.count = all.size();
    for (std::size_t order = 1; order < layerOrderCount; ++order) {
        std::vector<NodeId>& sorted = rows.sorted.at(order);
        sorted.resize(std::min(all.size(), Index::mostRows));
        const auto key = [&](NodeId id) {
            return std::pair(-sortKey(costs[id], static_cast<LayerOrder>(order)), id);
        };
        std::ranges::partial_sort_copy(all, sorted, {}, key, key);
    }
    all.resize(std::min(all.size(), Index::mostRows));
}

/// Equal for the nodes that Index::previous and Index::next link. Nothing for a node that has no kin.
std::optional<std::uint64_t> kinOf(const Graph& graph, NodeId id) {
    if (graph.isLayer(id)) {
        return graph.layer(id).module.index() << 2U;
    }
    if (graph.isTensor(id)) {
        const StorageId storage = graph.tensor(id).storage;
        return storage ? std::optional((storage.index() << 2U) | 1U) : std::nullopt;
    }
    const Op& op = graph.op(id);
    return (op.site.index() << 32U) | (op.schema.index() << 2U) | 2U;
}

} // namespace

double sortKey(const Cost& cost, LayerOrder order) {
    return std::array{0.0, cost.time, cost.flops, cost.parameters, cost.bytes}.at(
        static_cast<std::size_t>(order));
}

Index::Index(const Graph& graph)
    : findings(graph), overview(overviewText(graph)), times(timesText(graph)),
      warnings(warningsOf(graph, findings.axes)), report(explainRecording(graph, findings)),
      unused(unusedModules(graph)), nan(firstNan(graph)), previous(graph.size()), next(graph.size()) {
    unused.resize(std::min(unused.size(), mostListed));
    std::unordered_map<std::uint64_t, NodeId> latest;
    for (const NodeId id : graph.ids()) {
        if (graph.isLayer(id)) {
            layersIn[graph.parent(id)].sorted.front().push_back(id);
        }
        if (graph.kind(id) != NodeKind::Tensor && graph.parent(id)) {
            std::vector<NodeId>& list = contents[graph.parent(id)].at(graph.isLayer(id) ? 1
                                                                      : graph.isOp(id)  ? 2
                                                                                        : 0);
            list.insert(list.end(), list.size() < mostListed ? 1 : 0, id);
        }
        if (const auto kin = kinOf(graph, id)) {
            if (const NodeId before = previous[id.index()] = std::exchange(latest[*kin], id)) {
                next[before.index()] = id;
            }
        }
    }
    std::ranges::copy_if(graph.ids(), std::back_inserter(leaves.sorted.front()),
                         [&](NodeId id) { return graph.isLayer(id) && !layersIn.contains(id); });
    sortRows(leaves, findings.costs);
    for (auto& [layer, rows] : layersIn) {
        sortRows(rows, findings.costs);
    }
    constexpr std::size_t mostBars = 1500;
    const std::vector<double>& live =
        findings.memory.training ? findings.memory.training->total : findings.memory.live;
    for (const std::size_t position : highestOfEach(live, mostBars)) {
        memory.push_back({live[position], graph.ops()[position]});
    }
}

} // namespace fusescope
