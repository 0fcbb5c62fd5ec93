// Which tensors share memory, and which ops write to it.
#pragma once

#include "graph/core/call.h"

#include <unordered_map>

namespace fusescope {

class Aliases {
public:
    explicit Aliases(const Graph& graph);

    /// The ops that write to any part of the tensor's storage, in order.
    [[nodiscard]] std::span<const NodeId> writers(NodeId tensor) const;
    /// The first of them strictly between two nodes, or no id.
    [[nodiscard]] NodeId writerBetween(NodeId tensor, NodeId after, NodeId before) const;

private:
    const Graph& graph_;
    std::unordered_map<StorageId, std::vector<NodeId>> writers_;
};

/// True if the op returned only other looks at an operand's memory, and changed nothing.
inline bool isView(const Graph& graph, NodeId op) {
    return graph.op(op).isView;
}
/// True if what the op does depends on a size that may differ in another call, in a way that its types do not
/// show: `x / x.size(1)`, `table[:length]`. Only the recording of a graph with symbolic sizes has such ops,
/// and gives each an escape edge from an input.
bool takesSize(const Graph& graph, NodeId op);
/// True for one view that shows only entries of its operand, as they are. `as_strided` and `conj` may not.
bool isFaithfulView(const Graph& graph, NodeId op);
/// Whether the op had to copy where it could also have been a view, as `reshape` does for some strides.
bool copiesToReshape(const Graph& graph, NodeId op);
/// True for a view that equals its operand: `to` the same dtype, dropout in eval mode.
bool isNoOp(const Graph& graph, NodeId op);
/// The op as a call that knows whether it is a view. Nothing for one that did not return, or for a
/// silent one that cannot be the check of a tensor.
std::optional<Call> callOf(const Graph& graph, NodeId op, const std::function<Register(NodeId)>& registerOf);

/// Its producer or, for a tensor that was changed through a view, the op that wrote last. No id for an input.
NodeId makerOf(const Graph& graph, NodeId tensor);
/// What first reads it, if that is an op. Otherwise no id.
NodeId readerOf(const Graph& graph, NodeId tensor);

bool writes(const Graph& graph, NodeId op);
/// For one of the op's operands. False if the op takes only its shape or type.
bool readsValuesOf(const Graph& graph, NodeId op, NodeId operand);
/// The tensors that ops made from `tensor` on its memory: its views, theirs, and later versions of them.
std::vector<NodeId> viewsOf(const Graph& graph, NodeId tensor);

Shape contiguousStrides(const Shape& shape);
/// Strides along axes of size 1 do not count, and unknown strides are taken to be contiguous.
bool isContiguous(const TensorType& type);

} // namespace fusescope
