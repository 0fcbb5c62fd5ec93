// Puts back what a pass did to tensors apart from their memory, which the capture restores.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/edge.h>

#include <vector>

namespace fusescope {

/// It undoes `set_data`, `unsqueeze_`, and the history that an in-place op adds.
class TensorStates {
public:
    void keep(const at::Tensor& tensor);
    void restore() const;

private:
    struct State {
        at::Tensor tensor;
        at::Tensor data;
        torch::autograd::Edge history;
        std::uint32_t version = 0;
    };

    std::vector<State> states_;
};

} // namespace fusescope
