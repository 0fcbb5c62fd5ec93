#include "recorder/replay/witness.h"

#include "recorder/capture/readings.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <map>

namespace fusescope {

Witness::Witness(const std::vector<at::Tensor>& tensors) : sight_(sightOf(tensors)) {
    for (const at::Tensor& tensor : tensors) {
        if (tensor.has_storage()) {
            storages_.push_back(tensor.storage().getWeakStorageImpl());
        }
    }
}

Witness::Place Witness::placeOf(const at::Tensor& tensor) {
    return tensor.has_storage() ? Place(tensor.storage().unsafeGetStorageImpl(), tensor.storage_offset())
                                : Place();
}

bool Witness::holds(const std::vector<at::Tensor>& tensors) const {
    return !isExpired() && sightOf(tensors) == sight_;
}

bool Witness::isExpired() const {
    return std::ranges::any_of(storages_, [](const auto& storage) { return storage.expired(); });
}

Witness::Sight Witness::sightOf(const std::vector<at::Tensor>& tensors) {
    constexpr std::int64_t entries = 8;
    const Unseen unseen;
    Sight sight;
    std::map<std::pair<std::string, c10::ScalarType>, std::vector<at::Tensor>> onDevices;
    for (const at::Tensor& tensor : tensors) {
        const bool hasValues = tensor.has_storage() && tensor.numel() > 0 && !tensor.is_meta();
        const char* data = hasValues ? static_cast<const char*>(tensor.const_data_ptr()) : nullptr;
        sight.marks.push_back({placeOf(tensor), tensor.is_inference() ? 0 : tensor._version()});
        const std::int64_t count = !hasValues                              ? 0
                                   : tensor.is_non_overlapping_and_dense() ? std::min(entries, tensor.numel())
                                                                           : 1;
        const std::int64_t step = count > 1 ? (tensor.numel() - 1) / (count - 1) : 1;
        for (std::int64_t index = 0; index < count && tensor.is_cpu(); ++index) {
            sight.sample.append(data + (index * step * tensor.element_size()), tensor.itemsize());
        }
        if (count > 0 && !tensor.is_cpu()) {
            onDevices[{tensor.device().str(), tensor.scalar_type()}].push_back(
                tensor.as_strided({count}, {step}));
        }
    }
    for (const auto& [kind, samples] : onDevices) {
        const at::Tensor joined = at::cat(samples).cpu();
        sight.sample.append(static_cast<const char*>(joined.const_data_ptr()), joined.nbytes());
    }
    return sight;
}

} // namespace fusescope
