#include "recorder/capture/type_cache.h"

#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/wrappers.h"

namespace fusescope {

TypeId TypeCache::idOf(const Unwrapped& contents) {
    const c10::TensorImpl& shaped = *contents.shaped.unsafeGetTensorImpl();
    const c10::TensorImpl& first = *contents.parts.front().unsafeGetTensorImpl();
    if (shaped.is_nested()) {
        return writer_.add(typeOf(shaped, &first));
    }
    if (contents.isPlain()) {
        return idOf(first);
    }
    TensorType type = typeOf(shaped);
    type.dtype = dtypeName(first.dtype().toScalarType());
    Stored& stored =
        type.stored.emplace(static_cast<std::uint64_t>(shaped.sym_numel().maybe_as_int().value_or(0)));
    for (const at::Tensor& part : contents.parts) {
        const std::optional<Stored> own = typeOf(*part.unsafeGetTensorImpl()).stored;
        stored.bytes +=
            own ? own->bytes
                : static_cast<std::uint64_t>(part.sym_numel().maybe_as_int().value_or(0)) * part.itemsize();
    }
    return writer_.add(type);
}

TypeId TypeCache::idOf(const c10::TensorImpl& tensor) {
    if (!hasPlainStrides(tensor) || tensor.layout() != c10::kStrided) {
        return writer_.add(typeOf(tensor));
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
