#include "recorder/capture/memory.h"

#include "recorder/capture/tensor_facts.h"

#include <algorithm>

namespace fusescope {
namespace {

/// Whether the op only moves entries, or sets some of them, and an operand may have unfilled ones.
bool carriesUnfilled(const OpMeaning& meaning, const Operands& operands) {
    const bool setsSome = meaning.kind == OpKind::MaskedFill || meaning.category == Category::Lookup ||
                          (meaning.category == Category::Other && meaning.inPlace);
    const auto bringsUnfilled = [&](const Operand& operand) {
        if (!operand.memory || !operand.memory->lineage.unfilled || operand.isShapeOnly) {
            return false;
        }
        const bool isIndex = &operand != operands.begin() && !operand.tensor.is_floating_point();
        return !isIndex && operand.tensor.numel() > 0 && (setsSome || !operand.isWritten);
    };
    return (setsSome || meaning.category == Category::Reshaping) &&
           std::ranges::any_of(operands, bringsUnfilled);
}

} // namespace

void Memory::remember(Occupant occupant) {
    constexpr std::size_t mostRecent = 8;
    if (recent.size() == mostRecent) {
        recent.erase(recent.begin());
    }
    recent.push_back(std::move(occupant));
}

void Memory::noteFilling(const at::Tensor& written, const Footprint& footprint) {
    if (hasPlainStrides(*written.unsafeGetTensorImpl())) {
        const std::uint64_t bytes = static_cast<std::uint64_t>(written.numel()) * written.itemsize();
        const bool isNew = writes.writersOf(footprint, 0).empty();
        filledBytes = isNew ? filledBytes + bytes : std::max(filledBytes, bytes);
        lineage.unfilled = filledBytes < bytesHeldBy(storage);
    }
}

Lineage lineageOf(const OpMeaning& meaning, const Operands& operands) {
    Lineage lineage;
    for (const Operand& operand : operands) {
        lineage.include(operand.memory ? operand.memory->lineage : Lineage{.fromInput = true});
    }
    lineage.quantized = meaning.category == Category::Quantize ||
                        (lineage.quantized && meaning.category == Category::Elementwise);
    lineage.unfilled = meaning.has(Trait::Allocates) || meaning.kind == OpKind::Resize ||
                       meaning.quirk == Quirk::Staging || carriesUnfilled(meaning, operands);
    return lineage;
}

} // namespace fusescope
