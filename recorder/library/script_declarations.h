// Tells the recorder of a TorchScript module's layers and tensors.
#pragma once

#include "recorder/capture/capture.h"

#include <torch/csrc/jit/api/module.h>

namespace fusescope {

/// Declares a module from withLayerMarkers, with its children and tensors.
void declareScriptModel(Capture& capture, const torch::jit::Module& module);

/// Freezing takes away a module's mode, and makes constants of its parameters.
bool isFrozen(const torch::jit::Module& module);
/// Declares the floating-point constants of a frozen module as the parameters of `owner`.
void declareConstants(Capture& capture, const torch::jit::Module& module, ModuleId owner);

/// The name of a module's class, without TorchScript's mangling.
std::string className(const torch::jit::Module& module);

} // namespace fusescope
