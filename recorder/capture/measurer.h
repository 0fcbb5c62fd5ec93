// Records the statistics and sketches of tensors, once their values are there.
#pragma once

#include "graph/core/fsr_writer.h"
#include "recorder/capture/memory.h"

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

    /// Call before its results are measured.
    void afterOp(const FinishedOp& finished, const Operands& operands, c10::ArrayRef<OpResult> results);
    void postpone(NodeId node) {
        if (isOn()) {
            postponed_.insert(node);
        }
    }
    /// What a model returns is filled, though it may not have arrived.
    void noteOutput(NodeId node, const at::Tensor& tensor, StorageId storage);

private:
    void expect(const std::shared_ptr<Memory>& memory);
    /// For an operand that the op wrote to and did not return, which therefore has no new node.
    void lookForNan(NodeId op, const at::Tensor& written);
    /// An op has computed from it.
    void noteArrival(const Operand& operand);

    FsrWriter& writer_;
    Measures measures_;
    bool hasFoundNan_ = false; ///< In such an operand. Only the first matters.
    std::unordered_set<StorageId> awaited_;
    std::unordered_set<NodeId> postponed_;
};

} // namespace fusescope
