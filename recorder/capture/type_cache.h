// Finds a tensor's TypeId. Most tensors are like a recent one, and then no TensorType need be made.
#pragma once

#include "graph/core/fsr_writer.h"

#include <c10/core/TensorImpl.h>
#include <c10/util/DimVector.h>

namespace fusescope {

struct Unwrapped;

class TypeCache {
public:
    explicit TypeCache(FsrWriter& writer) : writer_(writer) {}

    TypeId idOf(const c10::TensorImpl& tensor);
    /// A wrapper that packs its data has its own shape, the dtype of its first part, and the bytes of all.
    TypeId idOf(const Unwrapped& contents);

private:
    struct Slot {
        TypeId id;
        caffe2::TypeMeta dtype;
        c10::Device device = c10::kCPU;
        c10::DimVector sizes;
        c10::DimVector strides;
    };

    FsrWriter& writer_;
    std::vector<Slot> slots_{256};
};

} // namespace fusescope
