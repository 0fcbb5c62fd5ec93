#include "recorder/replay/variation.h"

#include "recorder/replay/comparison.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randperm.h>
#include <c10/core/GradMode.h>

namespace fusescope {
namespace {

bool isDense(const at::Tensor& tensor) {
    return tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
           tensor.numel() > 0;
}

at::Tensor uniformLike(const at::Tensor& tensor, double low, double high, const at::Generator& generator) {
    return at::empty(tensor.sizes(), tensor.options().device(c10::kCPU))
        .uniform_(low, high, generator)
        .to(tensor.device());
}

/// The mask turned end to end, with the first third of one row hidden if it hid nothing. For a square one,
/// the first query sees no key, as under left padding.
at::Tensor otherMask(const at::Tensor& mask, double hidden) {
    const bool isSquare = mask.dim() > 2 && mask.size(-1) == mask.size(-2);
    at::Tensor other = isSquare ? mask.clone() : mask.flip(-1);
    if (isSquare || mask.eq(mask.flatten()[0]).all().item<bool>()) {
        const at::Tensor first = mask.dim() > 1 ? other[0] : other;
        first.narrow(-1, 0, (mask.size(-1) + 1) / 3).fill_(hidden);
        if (isSquare && mask.size(-1) > 1) {
            first.select(-2, 0).fill_(hidden);
            first.select(-2, 1).fill_(mask.scalar_type() == c10::kBool ? 1 - hidden : hidden);
        }
    }
    return other;
}

} // namespace

at::Tensor perturbed(const at::Tensor& constant, std::uint64_t seed) {
    const at::Tensor tensor = constant.detach();
    const double size =
        tensor.is_floating_point() && isDense(tensor) ? tensor.abs().mean().item<double>() : HUGE_VAL;
    if (!(size < maskSize)) {
        return {};
    }
    // Adding only what is positive keeps a variance one.
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    at::Tensor changed = tensor.mul(uniformLike(tensor, 0.5, 1.5, generator));
    return changed.add_(uniformLike(tensor, 0, size > 0 ? size / 4 : 0.5, generator));
}

at::Tensor otherInput(const at::Tensor& input, std::uint64_t seed) {
    const c10::AutoGradMode noGradients(false);
    const bool isReal = input.is_floating_point() && input.itemsize() > 1;
    if (!isDense(input) || (!isReal && !c10::isIntegralType(input.scalar_type(), true)) ||
        c10::isBarebonesUnsignedType(input.scalar_type())) {
        return input;
    }
    // An index out of range is an exception on the CPU, and ends every later use of a GPU.
    if (!input.is_cpu() && !isReal && input.scalar_type() != c10::kBool) {
        return input;
    }
    at::Tensor other = input.new_empty_strided(input.sizes(), input.strides());
    if (at::has_internal_overlap(other) == at::MemOverlap::Yes) {
        return input;
    }
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    const auto lowest = input.min().item<double>();
    const auto highest = input.max().item<double>();
    const bool isBinary = input.eq(0).logical_or(input.eq(1)).all().item<bool>();
    const bool isAdditive = isReal && lowest <= -maskSize && highest == 0;
    if (input.dim() > 0 && (isAdditive || (isBinary && (input.dim() > 1 || !isReal)))) {
        // Integers that are all 0 may be ids, of which there is no other.
        const bool mayRise = isReal || input.scalar_type() == c10::kBool;
        return other.copy_(otherMask(input, isAdditive ? lowest : mayRise ? 1 - highest : 0));
    }
    const at::Tensor order = at::randperm(input.numel(), generator, at::device(c10::kCPU).dtype(at::kLong));
    other.copy_(input.is_cpu() ? input.flatten().index_select(0, order).view(input.sizes()) : input);
    if (isReal) {
        return lowest == 0 && highest == 0 ? other.copy_(uniformLike(input, 0, 1, generator))
                                           : other.mul_(uniformLike(input, 0.5, 1, generator));
    }
    // A lone id or length has no other order. The one before it is likely to be valid.
    return lowest == highest && lowest > 0 && !isBinary ? other.sub_(1) : other;
}

} // namespace fusescope
