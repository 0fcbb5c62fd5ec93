// Makes a TorchScript module announce its layers.
#pragma once

#include <torch/csrc/jit/api/module.h>

namespace fusescope {

/// A copy of `module` that shares its tensors, and whose methods tell the running Capture when they
/// begin and end. Run it with the graph optimiser off, or ops are fused before they are seen.
/// `byCallMarked` is for a copy that `callMarked` will run, which enters the outermost layer itself.
torch::jit::Module withLayerMarkers(const torch::jit::Module& module, bool byCallMarked = false);

/// Runs the copy's `forward` inside the hooks of `module`, as calling that does. A Capture must be running.
c10::IValue callMarked(const torch::jit::Module& module, torch::jit::Module& marked,
                       std::vector<c10::IValue> inputs);

/// A copy without the markers, for a module whose layers are not wanted or not there, as in a frozen one.
torch::jit::Module withAllOpsSeen(const torch::jit::Module& module);

/// A trace spells out the devices that it ran on. This makes its methods name `device` instead.
void redirectDevices(const torch::jit::Module& module, c10::Device device);

} // namespace fusescope
