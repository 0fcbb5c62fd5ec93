#include "graph/analysis/excerpt.h"

#include "graph/core/builder.h"
#include <algorithm>
#include <unordered_map>

namespace fusescope {

Graph excerptOf(const Graph& graph, std::span<const NodeId> ops) {
    GraphBuilder builder = GraphBuilder::withTablesOf(graph);
    std::unordered_map<NodeId, NodeId> moved;
    const auto bring = [&](NodeId id) {
        if (moved.contains(id)) {
            return;
        }
        Tensor tensor = graph.tensor(id);
        const bool isInput =
            tensor.producer || tensor.origin == Origin::Input || tensor.origin == Origin::Alias;
        tensor.origin = isInput ? Origin::Input : tensor.origin;
        tensor.rename(tensor.name().substr(tensor.name().rfind('.') + 1));
        tensor.owner = {};
        moved[id] = builder.addTensor({}, std::move(tensor));
        if (isInput) {
            builder.info().inputs.push_back({moved[id], "in"});
        }
    };
    for (const NodeId id : ops) {
        Op op = graph.op(id);
        op.forEachOperand(bring);
        renumberTensors(op.arguments, [&](NodeId tensor) { return moved.at(tensor); });
        if (op.fusion) {
            std::ranges::for_each(op.fusion.edit().parts, [](Fusion::Part& part) { part.module = {}; });
        }
        const NodeRun results = graph.results(id);
        std::vector<Tensor> tensors;
        std::ranges::transform(results, std::back_inserter(tensors),
                               [&](NodeId result) { return graph.tensor(result); });
        NodeId made =
            builder.endOp(builder.beginOp({}, std::move(op)), graph.op(id).outcome, 0, std::move(tensors));
        for (const NodeId result : results) {
            moved[result] = std::exchange(made, NodeId(made.index() + 1));
        }
    }
    return std::move(builder).finish();
}

} // namespace fusescope
