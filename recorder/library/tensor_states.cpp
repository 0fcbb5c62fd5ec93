#include "recorder/library/tensor_states.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

namespace fusescope {

void TensorStates::keep(const at::Tensor& tensor) {
    if (tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
        !tensor.is_inference()) {
        if (tensor.is_view()) { // A write gives its base a history too.
            keep(at::Tensor(tensor._base()));
        }
        states_.push_back({tensor,
                           tensor.variable_data(),
                           {tensor.grad_fn(), static_cast<std::uint32_t>(tensor.output_nr())},
                           static_cast<std::uint32_t>(tensor._version())});
    }
}

void TensorStates::restore() const {
    for (const auto& [tensor, data, history, version] : states_) {
        if (!tensor.is_alias_of(data) || tensor.storage_offset() != data.storage_offset() ||
            tensor.sizes() != data.sizes() || tensor.strides() != data.strides()) {
            tensor.set_data(data);
        }
        c10::VariableVersion counter =
            tensor.unsafeGetTensorImpl()->version_counter(); // A copy shares the count.
        counter.set_version(version);
        if (tensor.is_view() || history.is_valid()) {
            torch::autograd::impl::set_gradient_edge(tensor, history);
        } else if (!tensor.is_leaf()) {
            tensor.detach_();
        }
    }
}

} // namespace fusescope
