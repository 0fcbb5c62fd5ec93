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

std::vector<NodeId> firstContentsOf(const Graph& graph) {
    std::vector<NodeId> contents;
    ByLayer<std::array<std::uint8_t, 4>> counts(graph); // By kind.
    for (const NodeId id : graph.ids()) {
        if (graph.kind(id) != NodeKind::Tensor && graph.parent(id)) {
            if (std::uint8_t& count = counts[graph.parent(id)].at(static_cast<std::size_t>(graph.kind(id)));
                count < Index::mostListed) {
                ++count;
                contents.push_back(id);
            }
        }
    }
    std::ranges::stable_sort(contents, {}, [&](NodeId id) { return graph.parent(id); });
    return contents;
}

} // namespace

double sortKey(const Cost& cost, LayerOrder order) {
    return std::array{0.0, cost.time, cost.flops, cost.parameters, cost.bytes}.at(
        static_cast<std::size_t>(order));
}

Index::Index(std::shared_ptr<const Graph> indexed)
    : graph(std::move(indexed)), findings(*graph), overview(overviewText(*graph)), times(timesText(*graph)),
      warnings(warningsOf(*graph, findings.axes)), report(explainRecording(*graph, findings)),
      unused(unusedModules(*graph)), nan(firstNan(*graph)), contents(firstContentsOf(*graph)), kin(*graph) {
    unused.resize(std::min(unused.size(), mostListed));
    for (const NodeId id : graph->ids()) {
        if (graph->isLayer(id)) {
            layersIn[graph->parent(id)].sorted.front().push_back(id);
        }
    }
    std::ranges::copy_if(graph->ids(), std::back_inserter(leaves.sorted.front()),
                         [&](NodeId id) { return graph->isLayer(id) && !layersIn.contains(id); });
    sortRows(leaves, findings.costs);
    for (auto& [layer, rows] : layersIn) {
        sortRows(rows, findings.costs);
    }
    constexpr std::size_t mostBars = 1500;
    const std::vector<double>& live =
        findings.memory.training ? findings.memory.training->total : findings.memory.live;
    for (const std::size_t position : highestOfEach(live, mostBars)) {
        memory.push_back({live[position], graph->ops()[position]});
    }
    findings.memory.live = std::vector<double>();
}

} // namespace fusescope
