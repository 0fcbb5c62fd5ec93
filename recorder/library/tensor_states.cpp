#include "recorder/library/tensor_states.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

namespace fusescope {

void TensorStates::keep(const at::Tensor& tensor) {
    if (tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
        !tensor.is_inference()) {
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
        if (!history.is_valid() && !tensor.is_leaf() && !tensor.is_view()) {
            tensor.detach_();
        } else if (history.is_valid() && tensor.grad_fn() != history.function && !tensor.is_view()) {
            torch::autograd::impl::set_gradient_edge(tensor, history);
        }
        if (tensor.grad_fn() != history.function) {
            continue; // Autograd must still see that it was written.
        }
        c10::VariableVersion counter =
            tensor.unsafeGetTensorImpl()->version_counter(); // A copy shares the count.
        counter.set_version(version);
    }
}

} // namespace fusescope
