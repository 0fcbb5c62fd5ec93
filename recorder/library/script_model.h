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

/// A copy without the markers, for a frozen module inside a Python model. Its ops that pass by the
/// dispatcher are recorded too.
torch::jit::Module withAllOpsSeen(const torch::jit::Module& module);

/// A trace spells out the devices that it ran on. This makes its methods name `device` instead.
void redirectDevices(const torch::jit::Module& module, c10::Device device);

/// With the nodes in its branches, loops and forks.
void forEachNode(torch::jit::Block& block, const std::function<void(torch::jit::Node&)>& visit);

} // namespace fusescope
