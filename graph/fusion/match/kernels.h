// What the rules that end in a back end's kernel share.
#pragma once

#include "graph/core/convolution.h"
#include "graph/fusion/match/activations.h"

namespace fusescope {

/// A kernel for `activation` after a convolution or, without one, a linear layer. Nothing if no back end has
/// it.
std::optional<Kernel> kernelFor(const Graph& graph, NodeId activation,
                                const std::optional<Convolution>& conv);

/// Checks that a kernel can describe this convolution.
std::optional<Refusal> checkKernelFits(const Graph& graph, NodeId op, const Convolution& conv);

struct KernelTensors {
    NodeId input;
    NodeId weight;
    NodeId bias;
    NodeId residual;
};

/// Adds the kernel to the rewrite, and says in `claim` whether it runs and how its result differs.
NodeId runKernel(Rewrite& rewrite, Kernel kernel, const KernelTensors& tensors, const TensorType& result,
                 Claim& claim);

/// Accepts the rewrite. No back end has kernels for an accelerator, so there one that uses a kernel is an
/// estimate.
Match acceptKernel(const Matcher& matcher, Rewrite rewrite, Claim claim);

} // namespace fusescope
