// Changes a TorchScript graph so that the recorder sees each of its steps, in order.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace fusescope {

/// The graph gives the same results as before. Its literals, and its ops that pass by the dispatcher, are
/// told to the running Capture, and what it forks runs at once.
void exposeSteps(torch::jit::Graph& graph);

/// With the nodes in its branches, loops and forks.
void forEachNode(torch::jit::Block& block, const std::function<void(torch::jit::Node&)>& visit);

} // namespace fusescope
