#include "graph/analysis/aliases.h"

#include <algorithm>
#include <set>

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

bool takesSize(const Graph& graph, NodeId op) {
    return std::ranges::any_of(graph.edgesInto(op), [&](const Edge& edge) {
        return edge.kind == EdgeKind::Escape && graph.isTensor(edge.from);
    });
}

bool isFaithfulView(const Graph& graph, NodeId op) {
    if (graph.op(op).resultCount != 1 || !isView(graph, op) || graph.meaning(op).quirk == Quirk::Restride) {
        return false;
    }
    const bool mayConjugate = graph.is(op, OpKind::Conj) || graph.is(op, OpKind::Unlisted); // As `mH` does.
    return !mayConjugate || !graph.type(graph.op(op).firstResult).dtype.starts_with("complex");
}

bool copiesToReshape(const Graph& graph, NodeId op) {
    const OpKind kind = graph.meaning(op).kind;
    return (kind == OpKind::Reshape || kind == OpKind::Contiguous || kind == OpKind::Flatten) &&
           graph.op(op).resultCount > 0 && !isView(graph, op);
}

bool isNoOp(const Graph& graph, NodeId op) {
    return isFaithfulView(graph, op) &&
           graph.tensor(graph.op(op).firstResult).type == graph.tensor(graph.firstOperand(op)).type &&
           !takesSize(graph, op);
}

std::optional<Call> callOf(const Graph& graph, NodeId op, const std::function<Register(NodeId)>& registerOf) {
    Call call = Call::of(graph, op, registerOf);
    call.isView = isView(graph, op);
    call.isSilent = call.results.empty() && !call.hasEffects() && graph.op(op).leak != Leak::Branch &&
                    graph.op(op).leak != Leak::Number;
    bool hasOperand = false;
    call.forEachOperand([&](Register) { hasOperand = true; });
    const bool mayCheck = hasOperand && graph.op(op).leak == Leak::None;
    const bool matters = graph.op(op).outcome == Outcome::Returned && (!call.isSilent || mayCheck);
    return matters ? std::optional(std::move(call)) : std::nullopt;
}

bool readsValuesOf(const Graph& graph, NodeId op, NodeId operand) {
    const OpMeaning& meaning = graph.meaning(op);
    const std::vector<Value>& arguments = graph.op(op).arguments;
    bool reads = !meaning.ignoresValuesOf(0) && !meaning.ignoresValuesOf(1);
    for (std::size_t index = 0; !reads && index < arguments.size(); ++index) {
        arguments[index].forEachTensor(
            [&](NodeId tensor) { reads = reads || (tensor == operand && !meaning.ignoresValuesOf(index)); });
    }
    return reads;
}

NodeId makerOf(const Graph& graph, NodeId tensor) {
    NodeId maker;
    for (const Edge& edge : graph.edgesInto(tensor)) {
        maker = graph.isOp(edge.from) && edge.kind != EdgeKind::Escape ? edge.from : maker;
    }
    return maker;
}

NodeId readerOf(const Graph& graph, NodeId tensor) {
    const auto edges = graph.edgesFrom(tensor);
    return !edges.empty() && graph.isOp(edges.front().to) ? edges.front().to : NodeId();
}

bool writes(const Graph& graph, NodeId op) {
    return std::ranges::any_of(graph.op(op).arguments, &Value::written);
}

std::vector<NodeId> viewsOf(const Graph& graph, NodeId tensor) {
    const StorageId storage = graph.tensor(tensor).storage;
    std::set<NodeId> found{tensor};
    for (const NodeId each : found) { // Edges run forward, so what is inserted is still to come.
        for (const Edge& edge : graph.edgesFrom(each)) {
            for (const NodeId next :
                 graph.isOp(edge.to) ? graph.results(edge.to) : nodeRun(edge.to.index(), 1)) {
                if (storage && graph.tensor(next).storage == storage) {
                    found.insert(next);
                }
            }
        }
    }
    return {std::next(found.begin()), found.end()};
}

Shape contiguousStrides(const Shape& shape) {
    Shape strides(shape.size());
    std::uint64_t stride = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        strides[axis] = static_cast<std::int64_t>(stride);
        stride *= static_cast<std::uint64_t>(std::max<std::int64_t>(shape[axis], 1));
    }
    return strides;
}

bool isContiguous(const TensorType& type) {
    const Shape plain = contiguousStrides(type.shape);
    for (std::size_t axis = 0; axis < std::min(type.strides.size(), plain.size()); ++axis) {
        if (type.shape[axis] > 1 && type.strides[axis] != plain[axis]) {
            return false;
        }
    }
    return true;
}

} // namespace fusescope
