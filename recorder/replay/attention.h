// scaled_dot_product_attention with its two products in oneDNN. torch's has them in MKL, which is slower on
// some processors.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusescope {

/// The operands are float32 on the CPU, and `mask` may be undefined. The result lies in memory as the query
/// does. It is undefined wherever torch's op must decide: for odd sizes, for NaN, for a row that is masked
/// whole, and in a build that has no oneDNN of its own.
at::Tensor attendInOneDnn(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                          const at::Tensor& mask, bool isCausal, double scale);

} // namespace fusescope
