// conv-act: runs an activation inside the convolution before it.
#include "graph/fusion/match/kernels.h"

namespace fusescope::rules::conv_act {
namespace {

std::optional<Match> match(const Context& context, NodeId activation) {
    const Graph& graph = context.graph;
    if (!asActivation(graph, activation)) {
        return std::nullopt;
    }
    Matcher matcher(context, activation);
    const NodeId before = matcher.producer(graph.firstOperand(activation));
    const auto conv = graph.is(before, OpKind::Conv) ? asConvolution(graph, before) : std::nullopt;
    const std::optional<Kernel> kernel = conv ? kernelFor(graph, activation, conv) : std::nullopt;
    if (!kernel) {
        return std::nullopt;
    }
    matcher.take(graph.firstOperand(activation));
    if (auto refusal =
            firstRefusal({matcher.obstacle(), checkKernelFits(graph, before, *conv),
                          requireFixedSettings(graph, matcher, activation), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }

    Rewrite rewrite(graph);
    Claim claim;
    runKernel(rewrite, *kernel, {conv->input, conv->weight, conv->bias}, matcher.resultType(), claim);
    return acceptKernel(matcher, std::move(rewrite), claim);
}

} // namespace

Rule rule() {
    return {.name = "conv-act",
            .summary = "Runs an activation inside the convolution before it",
            .find = atEachOp(match),
            .after = {"affine-fold", "conv-bn", "gelu", "silu"}};
}

} // namespace fusescope::rules::conv_act
