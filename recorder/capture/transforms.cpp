#include "recorder/capture/transforms.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/TensorWrapper.h>
#include <torch/csrc/autograd/forward_grad.h>

namespace fusescope {

bool isFunctorchWrapper(const at::Tensor& tensor) {
    constexpr c10::DispatchKeySet wrappers(
        {c10::DispatchKey::FuncTorchBatched, c10::DispatchKey::BatchedNestedTensor,
         c10::DispatchKey::FuncTorchGradWrapper, c10::DispatchKey::Functionalize});
    return tensor.key_set().has_any(wrappers);
}

at::Tensor withoutWrappers(at::Tensor tensor) {
    while (isFunctorchWrapper(tensor)) {
        if (const auto* batched = at::functorch::maybeGetBatchedImpl(tensor)) {
            tensor = batched->value();
        } else if (const auto* wrapper = at::functorch::maybeGetTensorWrapper(tensor)) {
            tensor = wrapper->value();
        } else if (const auto* functional =
                       dynamic_cast<at::FunctionalTensorWrapper*>(tensor.unsafeGetTensorImpl())) {
            tensor = functional->value();
        } else {
            break;
        }
    }
    return tensor;
}

bool isTransformed(Values inputs) {
    bool found = false;
    for (const c10::IValue& input : inputs) {
        forEachTensor(input, [&](const at::Tensor& tensor) {
            found =
                found || (isFunctorchWrapper(tensor) && (withoutWrappers(tensor).dim() > tensor.dim() ||
                                                         torch::autograd::ForwardADLevel::try_get_by_idx(0)));
        });
    }
    return found;
}

bool hasTangent(const at::Tensor& tensor) {
    return tensor.defined() && tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr &&
           tensor._fw_grad(0).defined();
}

} // namespace fusescope
