// What the recorder reads from inside tensors: the few constants that rules need, and statistics.
#pragma once

#include "graph/core/nodes.h"

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <optional>

namespace fusescope {

/// Keeps our own ops from profilers, from autograd, and from modes such as vmap and autocast.
struct Unseen {
    at::DisableRecordFunctionGuard unrecorded;
    c10::AutoGradMode noGradients{false};
    c10::impl::ForceDispatchKeyGuard plainDispatch{c10::default_included_set, c10::default_excluded_set};
};

/// Nothing for a tensor without plain real values: meta, sparse, complex, quantized, empty.
std::optional<Numbers> numbersOf(const at::Tensor& tensor);

/// It takes complex tensors too, and measures their magnitudes.
std::optional<Statistics> statisticsOf(const at::Tensor& tensor);
/// It takes sparse tensors too.
std::optional<double> normOf(const at::Tensor& tensor);
/// It takes quantized and complex tensors too.
std::optional<ValueSketch> sketchOf(const at::Tensor& tensor);
/// Of a tensor whose last two axes have one size.
Causal causalFormOf(const at::Tensor& mask);

} // namespace fusescope
