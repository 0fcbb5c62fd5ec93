// Tells a capture what the layers and tensors of a C++ module are called.
#pragma once

#include "recorder/capture/capture.h"

namespace torch::nn {
class Module;
}

namespace fusescope {

/// "Conv2d" for "torch::nn::Conv2dImpl".
std::string cppClassName(const torch::nn::Module& module);

/// With its children. It does nothing for a module that the capture knows.
void declareCppModule(Capture& capture, const torch::nn::Module& module, const std::string& path = {},
                      ModuleId parent = {});

/// For a module that a `Recorder` watches: it also declares the gradients that earlier steps left.
void declareWatchedModule(Capture& capture, const torch::nn::Module& module, const std::string& path = {});

} // namespace fusescope
