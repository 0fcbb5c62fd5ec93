#include "recorder/capture/small_constants.h"

#include "recorder/capture/readings.h"

#include <algorithm>
#include <ranges>

namespace fusescope {
namespace {

constexpr std::int64_t mostChannels = 1 << 16;

bool readsQuantized(const Operands& operands) {
    return std::ranges::any_of(
        operands, [](const Operand& operand) { return operand.memory && operand.memory->lineage.quantized; });
}

bool isVector(const at::Tensor& tensor) {
    return tensor.numel() <= mostChannels &&
           std::ranges::count_if(tensor.sizes(), [](std::int64_t size) { return size != 1; }) <= 1;
}

/// Whether it is square, and the op applies it to scores that follow from the input.
bool masksScores(const Operator& op, const Operand& operand, const Operands& operands) {
    const OpKind kind = op.schema.meaning.kind;
    const at::Tensor& mask = operand.tensor;
    return (kind == OpKind::Add || kind == OpKind::MaskedFill || kind == OpKind::Where) && mask.dim() > 1 &&
           mask.size(-1) > 1 && mask.size(-1) == mask.size(-2) && !operand.memory->lineage.learned &&
           std::ranges::any_of(operands, [](const Operand& other) {
               return other.memory && other.memory->lineage.fromInput && other.tensor.is_floating_point();
           });
}

} // namespace

void SmallConstants::keepFor(const Operator& op, const Operands& operands) {
    const bool quantizes = op.schema.meaning.category == Category::Quantize;
    const bool compares = op.schema.meaning.kind == OpKind::Max && operands.size() == 2;
    const bool assigns = op.schema.meaning.kind == OpKind::IndexPut; // For `diff`: `x[mask] = 1`.
    if (!quantizes && !compares && !assigns && op.schema.meaning.category != Category::Elementwise) {
        return;
    }
    const bool nearQuantizer = quantizes || (!assigns && readsQuantized(operands));
    for (const Operand& operand : operands | std::views::drop(quantizes ? 1 : 0)) {
        if (!operand.memory || operand.memory->lineage.fromInput || operand.isWritten ||
            operand.tensor.is_nested()) {
            continue;
        }
        const Lineage& lineage = operand.memory->lineage;
        const bool wanted = nearQuantizer ? isVector(operand.tensor) && (quantizes || !lineage.quantized)
                                          : operand.tensor.dim() == 0 && !lineage.learned;
        if (wanted && !operand.hasUnseenWrites() && kept_.insert(operand.version.node).second) {
            if (const auto numbers = numbersOf(operand.tensor)) {
                writer_.values(operand.version.node, *numbers);
            }
        } else if (masksScores(op, operand, operands) && !operand.hasUnseenWrites() &&
                   kept_.insert(operand.version.node).second) {
            if (const Causal form = causalFormOf(operand.tensor); form != Causal::No) {
                writer_.mask(operand.version.node, form);
            }
        }
    }
}

} // namespace fusescope
