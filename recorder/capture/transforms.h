// What functorch's transforms and forward-mode differentiation do to an op.
#pragma once

#include "recorder/capture/operators.h"

namespace fusescope {

bool isFunctorchWrapper(const at::Tensor& tensor);
/// The tensor inside all of functorch's wrappers.
at::Tensor withoutWrappers(at::Tensor tensor);

/// Whether vmap or jvp will run other ops in the place of one that has these inputs. Those are recorded
/// instead, since they have the real shapes and do the real work.
bool isTransformed(Values inputs);

/// From `torch.autograd.forward_ad`, which works it out inside the op.
bool hasTangent(const at::Tensor& tensor);

} // namespace fusescope
