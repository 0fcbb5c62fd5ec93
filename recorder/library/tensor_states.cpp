#include "recorder/library/tensor_states.h"

namespace fusescope {

void TensorStates::keep(const at::Tensor& tensor) {
    if (tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
        !tensor.is_inference()) {
        states_.push_back({tensor, tensor.variable_data(), tensor.is_leaf(),
                           static_cast<std::uint32_t>(tensor._version())});
    }
}

void TensorStates::restore() const {
    for (const auto& [tensor, data, wasLeaf, version] : states_) {
        if (!tensor.is_alias_of(data) || tensor.storage_offset() != data.storage_offset() ||
            tensor.sizes() != data.sizes() || tensor.strides() != data.strides()) {
            tensor.set_data(data);
        }
        if (wasLeaf && !tensor.is_leaf() && !tensor.is_view()) {
            tensor.detach_();
        }
        c10::VariableVersion counter =
            tensor.unsafeGetTensorImpl()->version_counter(); // A copy shares the count.
        counter.set_version(version);
    }
}

} // namespace fusescope
