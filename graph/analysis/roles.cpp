#include "graph/analysis/roles.h"

#include "graph/analysis/aliases.h"

#include <algorithm>

namespace fusescope {
namespace {

std::vector<bool> usedNodes(const Graph& graph) {
    std::vector<bool> used(graph.size(), graph.info().failure || graph.info().outputs.empty());
    std::vector<bool> isState; // By storage.
    for (const NodeId id : graph.ids()) {
        if (graph.isTensor(id) && !graph.tensor(id).producer && graph.tensor(id).storage) {
            const std::size_t storage = graph.tensor(id).storage.index();
            isState.resize(std::max(isState.size(), std::min(storage + 1, graph.size())));
            isState[std::min(storage, isState.size() - 1)] = true;
        }
    }
    for (const NodeId id : graph.ids() | std::views::reverse) {
        bool isUsed = used[id.index()] || graph.isOutput(id);
        if (!isUsed && graph.isOp(id)) {
            const Op& op = graph.op(id);
            isUsed = op.leak != Leak::None || !graph.parent(id) || op.resultCount == 0 ||
                     op.phase != Phase::Forward || graph.meaning(id).category == Category::Communication;
            for (const Value& argument : op.arguments) {
                argument.forEachTensor([&](NodeId tensor) {
                    const std::size_t storage = graph.tensor(tensor).storage.index();
                    isUsed = isUsed || (argument.written && (storage >= graph.size() ||
                                                             (storage < isState.size() && isState[storage])));
                });
            }
        }
        used[id.index()] = isUsed;
        for (const Edge& edge : graph.edgesInto(id)) {
            used[edge.from.index()] = used[edge.from.index()] || isUsed;
        }
    }
    return used;
}

/// Weights need not be parameters: a function holds them, and an exported model may have them as buffers.
bool isWeightOf(const Graph& graph, NodeId tensor, NodeId op) {
    const Origin origin = graph.tensor(tensor).origin;
    return origin == Origin::Parameter ||
           (origin != Origin::Result && graph.type(tensor).shape.size() > 1 &&
            isFloating(graph.type(tensor)) &&
            (isHeavy(graph.meaning(op).category) || graph.is(op, OpKind::Embedding)));
}

} // namespace

std::vector<Role> rolesOf(const Graph& graph) {
    const std::vector<bool> used = usedNodes(graph);
    std::vector<bool> isMain(graph.size());
    std::vector<Role> roles;
    NodeId call(0); // Where the current call of the model began.
    for (const NodeId id : graph.ids()) {
        call = graph.isLayer(id) && !graph.parent(id) ? id : call;
        bool main =
            graph.isTensor(id) && graph.tensor(id).origin == Origin::Input && isFloating(graph.type(id));
        for (const Edge& edge : graph.edgesInto(id)) {
            if (!graph.isTensor(edge.from) || !graph.isOp(id)) {
                main = main || (!graph.isOp(id) && isMain[edge.from.index()]);
            } else if (graph.meaning(id).quirk != Quirk::ShapeOnly || edge.from != graph.firstOperand(id)) {
                main = main || isWeightOf(graph, edge.from, id) ||
                       (isMain[edge.from.index()] && (edge.from > call || isFloating(graph.type(edge.from))));
            }
        }
        isMain[id.index()] = main || (graph.isOp(id) && (graph.op(id).folded || graph.op(id).random ||
                                                         graph.op(id).phase != Phase::Forward));
        if (graph.isOp(id)) {
            roles.push_back(!used[id.index()] ? Role::Unused : isMain[id.index()] ? Role::Main : Role::Side);
        }
    }
    return roles;
}

bool isHeavy(Category category) {
    return category == Category::Convolution || category == Category::MatrixProduct ||
           category == Category::Attention;
}

} // namespace fusescope
