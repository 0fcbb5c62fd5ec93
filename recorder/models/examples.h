// The built-in C++ models: `example:NAME`.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>

namespace torch::nn {
class Module;
}

namespace fusescope {

struct Example {
    std::shared_ptr<torch::nn::Module> module;
    std::function<at::Tensor(const at::Tensor&)> forward;
    std::string inputName;
    at::Tensor input;
};

/// ResNet-18, with torchvision's layer names.
Example resnetExample();
/// A two-block GPT with attention and GELU written out, as people write them before fusing.
Example transformerExample();
/// Two convolutions between fake quantizers, as quantization-aware training leaves them.
Example qatExample();

} // namespace fusescope
