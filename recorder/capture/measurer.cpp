#include "recorder/capture/measurer.h"

#include "recorder/capture/readings.h"

#include <algorithm>

namespace fusescope {

void Measurer::measure(NodeId node, const at::Tensor& tensor, StorageId storage) {
    if (!isOn()) {
        return;
    }
    if (awaited_.contains(storage)) {
        postponed_.insert(node);
        return;
    }
    if (const auto statistics = measures_.statistics ? statisticsOf(tensor) : std::nullopt) {
        writer_.statistics(node, *statistics);
    }
    if (const auto sketch = measures_.sketches ? sketchOf(tensor) : std::nullopt) {
        writer_.sketch(node, *sketch);
    }
}

void Measurer::afterOp(const FinishedOp& finished, const Operands& operands,
                       c10::ArrayRef<OpResult> results) {
    if (finished.meaning.category == Category::Communication) {
        for (const Operand& operand : operands) {
            if (operand.isWritten) {
                expect(operand.memory);
            }
        }
        std::ranges::for_each(results, [&](const OpResult& result) { expect(result.memory); });
        return;
    }
    if (finished.lineage.unfilled || finished.outcome != Outcome::Returned) {
        return;
    }
    const bool computes = !std::ranges::all_of(results, &OpResult::isView);
    for (const Operand& operand : operands) {
        const auto isReturned = [&](const OpResult& result) { return result.inner->is_same(operand.tensor); };
        if (operand.isWritten && std::ranges::none_of(results, isReturned)) {
            lookForNan(finished.op, operand.tensor);
        }
        if (operand.memory && computes && !operand.isShapeOnly) {
            noteArrival(operand);
        }
    }
}

void Measurer::expect(const std::shared_ptr<Memory>& memory) {
    if (memory) {
        awaited_.insert(memory->id);
    }
}

void Measurer::lookForNan(NodeId op, const at::Tensor& written) {
    if (measures_.statistics && !hasFoundNan_ && statisticsOf(written).value_or(Statistics()).nans > 0) {
        hasFoundNan_ = true;
        writer_.wroteNan(op);
    }
}

void Measurer::noteArrival(const Operand& operand) {
    awaited_.erase(operand.memory->id);
    if (postponed_.erase(operand.version.node) > 0 && !operand.isWritten && !operand.hasUnseenWrites()) {
        measure(operand.version.node, operand.tensor, operand.memory->id);
    }
}

void Measurer::noteOutput(NodeId node, const at::Tensor& tensor, StorageId storage) {
    if (postponed_.erase(node) > 0) {
        measure(node, tensor, storage);
    }
}

} // namespace fusescope
