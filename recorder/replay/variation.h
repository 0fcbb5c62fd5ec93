// Makes up other values for tensors, so that a check does not rest on the example alone.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace fusescope {

/// A constant of the same sign and size. Untrained weights hide errors: a fresh batch norm changes next to
/// nothing. Undefined for a tensor that is no weight, such as a mask.
at::Tensor perturbed(const at::Tensor& constant, std::uint64_t seed);

/// Another input of the same kind, shape and strides: other numbers of that size, the same ids in another
/// order, or a mask that is padded at the other end. It is `input` itself where we know of none.
at::Tensor otherInput(const at::Tensor& input, std::uint64_t seed);

} // namespace fusescope
