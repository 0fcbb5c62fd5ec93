// What the rules that end in one of oneDNN's fused kernels share.
#pragma once

#include "graph/core/convolution.h"
#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// An activation as the `mkldnn::` ops are told of it.
struct PostOp {
    std::string name;
    Value::List scalars{Value()}; ///< Never empty, because torch.export cannot save an empty list there.
    Value algorithm;
};

std::optional<PostOp> asPostOp(const Graph& graph, NodeId op);

/// Checks that the fused kernels can run this convolution.
std::optional<Refusal> checkKernelFits(const Graph& graph, NodeId op, const Convolution& conv);
/// The arguments that all of those kernels take.
Arguments kernelArguments(const Convolution& conv);

constexpr const char* reluCaveat = "The fused ReLU turns NaN into 0.";

} // namespace fusescope
