#include "recorder/capture/type_cache.h"

#include "recorder/capture/tensor_facts.h"

namespace fusescope {

TypeId TypeCache::idOf(const c10::TensorImpl& tensor, const c10::TensorImpl* inner) {
    if (!hasPlainStrides(tensor) || tensor.layout() != c10::kStrided) {
        return writer_.add(typeOf(tensor, inner));
    }
    const c10::IntArrayRef sizes = tensor.sizes();
    const c10::IntArrayRef strides = tensor.strides();
    auto hash = static_cast<std::uint64_t>(tensor.itemsize());
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
        hash = (hash + static_cast<std::uint64_t>(sizes[axis]) +
                (static_cast<std::uint64_t>(strides[axis]) << 20U)) *
               0x9E3779B97F4A7C15U;
    }
    Slot& slot = slots_[hash >> 56U];
    if (!slot.id || slot.dtype != tensor.dtype() || slot.device != tensor.device() ||
        !sizes.equals(slot.sizes) || !strides.equals(slot.strides)) {
        slot = {writer_.add(typeOf(tensor)), tensor.dtype(), tensor.device(), c10::DimVector(sizes),
                c10::DimVector(strides)};
    }
    return slot.id;
}

} // namespace fusescope
