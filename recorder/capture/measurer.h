// Records the statistics and sketches of tensors, once their values are there.
#pragma once

#include "graph/core/fsr_writer.h"

#include <ATen/core/Tensor.h>

#include <unordered_set>

namespace fusescope {

/// What is read from inside every tensor.
struct Measures {
    bool statistics = false;
    bool sketches = false;
};

/// A collective returns before its result has arrived, and waiting for that is no op. Nor is it known when
/// writes by an index have filled what `empty` made. But an op that computes from such a tensor shows that
/// its values are there. So it is measured after such an op, or never.
class Measurer {
public:
    Measurer(FsrWriter& writer, Measures measures) : writer_(writer), measures_(measures) {}

    [[nodiscard]] bool isOn() const { return measures_.statistics || measures_.sketches; }
    void measure(NodeId node, const at::Tensor& tensor, StorageId storage);

    /// For an operand that the op wrote to and did not return, which therefore has no new node.
    void lookForNan(NodeId op, const at::Tensor& written);

    void postpone(NodeId node) {
        if (isOn()) {
            postponed_.insert(node);
        }
    }
    /// What a model returns is filled, though it may not have arrived.
    void noteOutput(NodeId node, const at::Tensor& tensor, StorageId storage);
    /// A collective has begun to fill it.
    void expect(StorageId storage) { awaited_.insert(storage); }
    /// An op has computed from this node. `tensor` is null if it no longer has the node's values.
    void noteArrival(NodeId node, const at::Tensor* tensor, StorageId storage);

private:
    FsrWriter& writer_;
    Measures measures_;
    bool hasFoundNan_ = false; ///< In such an operand. Only the first matters.
    std::unordered_set<StorageId> awaited_;
    std::unordered_set<NodeId> postponed_;
};

} // namespace fusescope
