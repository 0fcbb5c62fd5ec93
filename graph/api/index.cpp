#include "graph/api/index.h"

#include "graph/analysis/parameters.h"
#include "graph/export/explaining.h"
#include "graph/export/report.h"

#include <algorithm>
#include <set>
#include <utility>

namespace fusescope {
namespace {

void sortRows(Index::Rows& rows, const std::function<Cost(NodeId)>& costOf) {
    std::vector<NodeId>& all = rows.sorted.front();
    rows.count = all.size();
    for (std::size_t order = 1; order < layerOrderCount; ++order) {
        std::vector<NodeId>& sorted = rows.sorted.at(order);
        sorted.resize(std::min(all.size(), Index::mostRows));
        const auto key = [&](NodeId id) {
            return std::pair(-sortKey(costOf(id), static_cast<LayerOrder>(order)), id);
        };
        std::ranges::partial_sort_copy(all, sorted, {}, key, key);
    }
    all.resize(std::min(all.size(), Index::mostRows));
}

/// For each layer that holds both layers and ops, the cost of those ops.
Index::OwnCosts ownCostsOf(const Graph& graph, const Costs& costs,
                           const std::unordered_map<NodeId, Index::Rows>& layersIn) {
    Index::OwnCosts all;
    for (const auto& [layer, rows] : layersIn) {
        Cost inner;
        std::ranges::for_each(rows.sorted.front(), [&](NodeId child) { inner.add(costs[child]); });
        if (const Cost whole = layer ? costs[layer] : Cost(); whole.ops > inner.ops) {
            all.emplace_back(layer, Cost{.flops = whole.flops - inner.flops,
                                         .bytes = whole.bytes - inner.bytes,
                                         .time = whole.time - inner.time,
                                         .unknown = whole.unknown - inner.unknown});
        }
    }
    std::ranges::sort(all, {}, &Index::OwnCosts::value_type::first);
    ByLayer<NodeId> counted(graph);
    Parameters(graph).forEachRead([&](NodeId parameter, NodeId op) {
        const NodeId layer = graph.parent(op);
        for (auto& [id, own] :
             std::ranges::equal_range(all, layer, {}, &Index::OwnCosts::value_type::first)) {
            if (std::exchange(counted[layer], parameter) != parameter) {
                own.addParameter(graph, parameter);
            }
        }
    });
    return all;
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
    ownCosts = ownCostsOf(*graph, findings.costs, layersIn);
    std::ranges::copy_if(graph->ids(), std::back_inserter(working.sorted.front()), [&](NodeId id) {
        return graph->isLayer(id) &&
               (!layersIn.contains(id) ||
                std::ranges::binary_search(ownCosts, id, {}, &OwnCosts::value_type::first));
    });
    sortRows(working, [&](NodeId layer) { return ownCostOf(layer); });
    std::set<NodeId> listed;
    std::ranges::for_each(working.sorted,
                          [&](const auto& layers) { listed.insert(layers.begin(), layers.end()); });
    std::erase_if(ownCosts, [&](const auto& own) { return !listed.contains(own.first); });
    ownCosts.shrink_to_fit();
    for (auto& [layer, rows] : layersIn) {
        sortRows(rows, [&](NodeId inner) { return findings.costs[inner]; });
    }
    constexpr std::size_t mostBars = 1500;
    const std::vector<double>& live =
        findings.memory.training ? findings.memory.training->total : findings.memory.live;
    for (const std::size_t position : highestOfEach(live, mostBars)) {
        memory.push_back({live[position], graph->ops()[position]});
    }
    findings.memory.live = std::vector<double>();
}

Cost Index::ownCostOf(NodeId layer) const {
    const auto own = std::ranges::equal_range(ownCosts, layer, {}, &OwnCosts::value_type::first);
    return own.empty() ? findings.costs[layer] : own.front().second;
}

} // namespace fusescope
