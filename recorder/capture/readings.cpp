#include "recorder/capture/readings.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace fusescope {
namespace {

bool hasPlainValues(const at::Tensor& tensor) {
    const c10::ScalarType dtype = tensor.scalar_type();
    return !tensor.is_meta() && tensor.layout() == c10::kStrided && !tensor.is_nested() &&
           !tensor.key_set().has(c10::DispatchKey::Python) && tensor.has_storage() && tensor.numel() > 0 &&
           dtype != c10::kFloat4_e2m1fn_x2 &&
           (c10::isFloatingType(dtype) || c10::isIntegralType(dtype, true));
}

at::Tensor onCpu(const at::Tensor& tensor, c10::ScalarType dtype) {
    return tensor.to(c10::kCPU, dtype).resolve_neg().contiguous();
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
            found.mean += entry;
        } else {
            ++(std::isnan(entry) ? found.nans : found.infinities);
        }
    }
    const auto finite = static_cast<double>(entries.size() - found.nans - found.infinities);
    if (finite == 0) {
        return {NAN, NAN, NAN, NAN, found.nans, found.infinities};
    }
    found.mean /= finite;
    for (const double entry : entries) {
        found.deviation += std::isfinite(entry) ? (entry - found.mean) * (entry - found.mean) : 0;
    }
    found.deviation = std::sqrt(found.deviation / std::max(finite - 1, 1.0)); // As torch.std has it.
    return found;
}

} // namespace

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
    if (!hasPlainValues(tensor)) {
        return std::nullopt;
    }
    const Unseen unseen;
    return tensor.is_floating_point() && tensor.itemsize() <= 4
               ? measure<float>(onCpu(tensor, c10::kFloat))
               : measure<double>(onCpu(tensor, c10::kDouble));
}

} // namespace fusescope
