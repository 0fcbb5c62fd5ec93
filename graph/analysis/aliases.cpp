#include "graph/analysis/aliases.h"

#include <algorithm>

namespace fusescope {

Aliases::Aliases(const Graph& graph) : graph_(graph) {
    for (const NodeId op : graph.ops()) {
        for (const Value& argument : graph.op(op).arguments) {
            argument.forEachTensor([&](NodeId tensor) {
                if (argument.written && graph.tensor(tensor).storage) {
                    writers_[graph.tensor(tensor).storage].push_back(op);
                }
            });
        }
    }
}

std::span<const NodeId> Aliases::writers(NodeId tensor) const {
    const auto found = writers_.find(graph_.tensor(tensor).storage);
    return found == writers_.end() ? std::span<const NodeId>() : found->second;
}

NodeId Aliases::writerBetween(NodeId tensor, NodeId after, NodeId before) const {
    const std::span<const NodeId> all = writers(tensor);
    const auto next = std::ranges::upper_bound(all, after);
    return next != all.end() && *next < before ? *next : NodeId();
}

bool isView(const Graph& graph, NodeId op) {
    const NodeId operand = graph.firstOperand(op);
    if (!operand || !graph.tensor(operand).storage || graph.op(op).resultCount == 0 || writes(graph, op)) {
        return false;
    }
    return std::ranges::all_of(graph.results(op), [&](NodeId result) {
        return graph.tensor(result).storage == graph.tensor(operand).storage;
    });
}

bool isNoOp(const Graph& graph, NodeId op) {
    return graph.op(op).resultCount == 1 && isView(graph, op) && graph.meaning(op).quirk != Quirk::Restride &&
           graph.tensor(graph.op(op).firstResult).type == graph.tensor(graph.firstOperand(op)).type;
}

bool writes(const Graph& graph, NodeId op) {
    return std::ranges::any_of(graph.op(op).arguments, &Value::written);
}

} // namespace fusescope
