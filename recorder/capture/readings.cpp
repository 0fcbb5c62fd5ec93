#include "recorder/capture/readings.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace fusescope {
namespace {

/// False while its storage is resized to nothing, which is how offloading frees it.
bool hasItsBytes(const at::Tensor& tensor) {
    return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                            static_cast<std::size_t>(tensor.storage_offset())) <=
           tensor.storage().nbytes();
}

bool hasPlainValues(const at::Tensor& tensor, bool orComplex = false) {
    const c10::ScalarType dtype = tensor.scalar_type();
    return !tensor.is_meta() && tensor.layout() == c10::kStrided && !tensor.is_nested() &&
           !tensor.key_set().has(c10::DispatchKey::Python) && tensor.has_storage() && tensor.numel() > 0 &&
           dtype != c10::kFloat4_e2m1fn_x2 &&
           (c10::isFloatingType(dtype) || c10::isIntegralType(dtype, true) ||
            (orComplex && tensor.is_complex())) &&
           hasItsBytes(tensor);
}

at::Tensor onCpu(const at::Tensor& tensor, c10::ScalarType dtype) {
    return tensor.to(c10::kCPU, dtype).resolve_neg().contiguous();
}

/// A power of two that brings `largest` near 1, so that sums and squares neither overflow nor vanish.
double scaleFor(double largest) {
    return std::isfinite(largest) && largest > 0 ? std::ldexp(1.0, std::min(-std::ilogb(largest), 1000)) : 1;
}

template <class Real>
Statistics measure(const at::Tensor& tensor) {
    const std::span<const Real> entries(tensor.const_data_ptr<Real>(),
                                        static_cast<std::size_t>(tensor.numel()));
    Statistics found{HUGE_VAL, -HUGE_VAL};
    for (const double entry : entries) {
        if (std::isfinite(entry)) {
            found.min = std::min(found.min, entry);
            found.max = std::max(found.max, entry);
        } else {
            ++(std::isnan(entry) ? found.nans : found.infinities);
        }
    }
    const auto finite = static_cast<double>(entries.size() - found.nans - found.infinities);
    if (finite == 0) {
        return {NAN, NAN, NAN, NAN, found.nans, found.infinities};
    }
    const double scale = scaleFor(std::max(-found.min, found.max));
    for (const double entry : entries) {
        found.mean += std::isfinite(entry) ? entry * scale : 0;
    }
    const double least = found.min * scale;
    found.mean = std::clamp(found.mean / finite, least, found.max * scale); // The sum was rounded.
    constexpr std::size_t bins = 16;
    found.histogram.resize(bins);
    const double perUnit = bins / ((found.max * scale) - least);
    for (const double entry : entries) {
        if (std::isfinite(entry)) {
            const double scaled = entry * scale;
            found.deviation += (scaled - found.mean) * (scaled - found.mean);
            const double place = (scaled - least) * perUnit; // NaN if all are equal.
            ++found.histogram[place >= 1 ? static_cast<std::size_t>(std::min(place, bins - 1.0)) : 0];
        }
    }
    found.mean /= scale;
    found.deviation = std::sqrt(found.deviation / std::max(finite - 1, 1.0)) / scale; // As torch.std has it.
    return found;
}

/// A CountSketch: each entry is added to one of the sums, with a sign, and its index decides both.
template <class Real>
ValueSketch project(const at::Tensor& tensor) {
    const std::span<const Real> entries(tensor.const_data_ptr<Real>(),
                                        static_cast<std::size_t>(tensor.numel()));
    const bool isWhole = entries.size() <= ValueSketch::size;
    ValueSketch sketch{Numbers(std::min(entries.size(), ValueSketch::size))};
    for (std::size_t index = 0; index < entries.size(); ++index) {
        std::uint64_t hash = (index + 1) * 0x9E3779B97F4A7C15U;
        hash = (hash ^ (hash >> 32U)) * 0xBF58476D1CE4E5B9U;
        const double sign = static_cast<double>((hash >> 46U) & 2U) - 1;
        // A mask's most negative number would drown all else, and means what minus infinity does.
        // That of float16 is -65,504, and counts in any type, so that two types agree on it.
        if (std::abs(entries[index]) < 1e38 && entries[index] != -65504) {
            sketch.sums[isWhole ? index : (hash >> 48U) % ValueSketch::size] += sign * entries[index];
        } else {
            const std::uint64_t kind = std::isnan(entries[index]) ? 3 : entries[index] > 0 ? 2 : 1;
            sketch.nonFinite += 1 + ((((hash >> 32U) | 1U) * kind) << 32U);
        }
    }
    return sketch;
}

bool fitsFloat(const at::Tensor& tensor) {
    return tensor.is_floating_point() && tensor.itemsize() <= 4;
}

} // namespace

std::optional<double> normOf(const at::Tensor& tensor) {
    const Unseen unseen;
    const at::Tensor values = tensor.is_sparse() ? tensor.coalesce().values() : tensor;
    if (!hasPlainValues(values)) {
        return std::nullopt;
    }
    const at::Tensor plain = onCpu(values, c10::kDouble);
    if (fitsFloat(values)) {
        return plain.norm().item<double>();
    }
    const double scale = scaleFor(plain.abs().max().item<double>());
    return plain.mul(scale).norm().item<double>() / scale;
}

std::optional<ValueSketch> sketchOf(const at::Tensor& tensor) {
    const Unseen unseen;
    at::Tensor plain = tensor.is_quantized() ? tensor.dequantize() : tensor;
    if (plain.is_complex() && plain.layout() == c10::kStrided && !plain.is_meta()) {
        plain = at::view_as_real(plain.resolve_conj());
    }
    if (!hasPlainValues(plain)) {
        return std::nullopt;
    }
    return fitsFloat(plain) ? project<float>(onCpu(plain, c10::kFloat))
                            : project<double>(onCpu(plain, c10::kDouble));
}

Causal causalFormOf(const at::Tensor& mask) {
    if (!hasPlainValues(mask)) {
        return Causal::No;
    }
    const Unseen unseen;
    const at::Tensor dense = onCpu(mask, c10::kFloat);
    const std::span entries(dense.const_data_ptr<float>(), static_cast<std::size_t>(dense.numel()));
    const bool isBool = mask.scalar_type() == c10::kBool;
    const float shown = isBool ? entries.front() : 0;
    const auto isHidden = [&](float entry) { return isBool ? entry != shown : entry <= -1e9F; };
    const auto width = static_cast<std::size_t>(mask.size(-1));
    for (std::size_t row = 0; row * width < entries.size(); ++row) {
        const std::span keys = entries.subspan(row * width, width);
        const std::size_t seen = (row % width) + 1;
        if (std::cmp_not_equal(std::ranges::count(keys.first(seen), shown), seen) ||
            !std::ranges::all_of(keys.subspan(seen), isHidden)) {
            return Causal::No;
        }
    }
    return !isBool ? Causal::Additive : shown != 0 ? Causal::Shows : Causal::Hides;
}

std::optional<Numbers> numbersOf(const at::Tensor& tensor) {
    if (!hasPlainValues(tensor)) {
        return std::nullopt;
    }
    const Unseen unseen;
    const at::Tensor plain = onCpu(tensor, c10::kDouble);
    return Numbers(plain.const_data_ptr<double>(), plain.const_data_ptr<double>() + plain.numel());
}

std::optional<Statistics> statisticsOf(const at::Tensor& tensor) {
    if (!hasPlainValues(tensor, true)) {
        return std::nullopt;
    }
    const Unseen unseen;
    if (tensor.is_complex()) { // The magnitude of a NaN with an infinite other part is infinite.
        const at::Tensor wide = onCpu(tensor, c10::kComplexDouble);
        return measure<double>(wide.abs().masked_fill(wide.isnan(), NAN).contiguous());
    }
    return fitsFloat(tensor) ? measure<float>(onCpu(tensor, c10::kFloat))
                             : measure<double>(onCpu(tensor, c10::kDouble));
}

} // namespace fusescope
