// Looks inside tensors that only wrap others: those of vmap and grad, and subclasses such as DTensor.
#pragma once

#include "recorder/capture/host.h"
#include "recorder/capture/transforms.h"

#include <ATen/core/Tensor.h>

namespace fusescope {

inline bool isSubclass(const at::Tensor& tensor) {
    return tensor.key_set().has(c10::DispatchKey::Python);
}

inline bool mayWrap(const at::Tensor& tensor) {
    return isFunctorchWrapper(tensor) || isSubclass(tensor);
}

struct Unwrapped {
    /// The tensor whose shape this process computes with: a DTensor's shard, and otherwise the wrapper
    /// itself.
    at::Tensor shaped;
    /// The plain tensors that hold its data. A quantized weight has its scales here too. The recorder follows
    /// the first.
    std::vector<at::Tensor> parts;
    bool isShard = false;

    /// Whether one plain tensor of the same shape can stand for it.
    [[nodiscard]] bool isPlain() const;
};

Unwrapped contentsOf(Host& host, const at::Tensor& tensor);

/// The first of its parts.
inline at::Tensor innermost(Host& host, const at::Tensor& tensor) {
    return mayWrap(tensor) ? contentsOf(host, tensor).parts.front() : tensor;
}

} // namespace fusescope
