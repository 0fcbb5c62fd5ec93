// Finds a tensor's TypeId. Most tensors are like a recent one, and then no TensorType need be made.
#pragma once

#include "graph/core/fsr_writer.h"

#include <c10/core/TensorImpl.h>
#include <c10/util/DimVector.h>

namespace fusescope {

class TypeCache {
public:
    explicit TypeCache(FsrWriter& writer) : writer_(writer) {}

    /// As for typeOf.
    TypeId idOf(const c10::TensorImpl& tensor, const c10::TensorImpl* inner = nullptr);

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
