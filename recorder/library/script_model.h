// Makes a TorchScript module announce its layers.
#pragma once

#include "recorder/capture/capture.h"

#include <torch/csrc/jit/api/module.h>

namespace fusescope {

/// A copy of `module` that shares its tensors, and whose methods tell the running Capture when they
/// begin and end. Run it with the graph optimiser off, or ops are fused before they are seen.
torch::jit::Module withLayerMarkers(const torch::jit::Module& module);

/// A trace spells out the devices that it ran on. This makes its methods name `device` instead.
void redirectDevices(const torch::jit::Module& module, c10::Device device);

/// Declares a module from withLayerMarkers, with its children and tensors.
void declareScriptModel(Capture& capture, const torch::jit::Module& module);

/// The name of a module's class, without TorchScript's mangling.
std::string className(const torch::jit::Module& module);

} // namespace fusescope
