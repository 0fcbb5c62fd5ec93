#include "graph/fusion/match/kernels.h"

#include "graph/core/fsr_format.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

std::optional<Kernel> kernelFor(const Graph& graph, NodeId activation,
                                const std::optional<Convolution>& conv) {
    const std::optional<Kernel::Activation> function = asActivation(graph, activation);
    if (!function) {
        return std::nullopt;
    }
    Kernel kernel{.activation = *function};
    if (conv) {
        kernel.convolution = {conv->stride, conv->padding, conv->dilation, conv->groups};
    }
    return takerOf(kernel, {}) ? std::optional(kernel) : std::nullopt;
}

std::optional<Refusal> checkKernelFits(const Graph& graph, NodeId op, const Convolution& conv) {
    if (!conv.transposed && conv.batched && !conv.padding.empty()) {
        return std::nullopt;
    }
    const char* trait = conv.transposed ? "is transposed"
                        : !conv.batched ? "has no batch axis"
                                        : "pads its two sides differently";
    return Refusal{fmt::format("{} {}, which the fused kernel does not support", mention(graph, op), trait),
                   op};
}

NodeId runKernel(Rewrite& rewrite, Kernel kernel, const KernelTensors& tensors, const TensorType& result,
                 Claim& claim) {
    kernel.hasBias = static_cast<bool>(tensors.bias);
    kernel.hasResidual = static_cast<bool>(tensors.residual);
    auto [backend, offer] = takerOf(kernel, result).value();
    const std::vector<std::string> lacking = split(rewrite.graph().fact(fsr::lackingFact), '\n');
    claim.runnable =
        offer.runs && std::ranges::count(lacking, fmt::format("{} {}", backend.name, result.dtype)) == 0;
    claim.caveat = offer.caveat;
    claim.usesKernel = true;
    const std::vector operands = inKernelOrder(tensors.input, tensors.residual, tensors.weight, tensors.bias);
    offer.call.kernel = std::make_shared<const Kernel>(std::move(kernel));
    return rewrite.run(offer.call, operands, result);
}

Match acceptKernel(const Matcher& matcher, Rewrite rewrite, Claim claim) {
    return claim.usesKernel && matcher.resultType().isOnAccelerator()
               ? matcher.estimate(OpKind::Epilogue)
               : matcher.accept(std::move(rewrite), std::move(claim));
}

} // namespace fusescope
