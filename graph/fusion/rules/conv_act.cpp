// conv-act: runs an activation inside the convolution before it, as oneDNN's post-ops do.
#include "graph/core/text.h"
#include "graph/fusion/match/post_ops.h"

namespace fusescope::rules::conv_act {
namespace {

std::optional<Match> match(const Context& context, NodeId activation) {
    const Graph& graph = context.graph;
    const std::optional<PostOp> postOp = asPostOp(graph, activation);
    if (!postOp) {
        return std::nullopt;
    }
    Matcher matcher(context, activation);
    const NodeId before = matcher.producer(graph.firstOperand(activation));
    const auto conv = graph.is(before, OpKind::Conv) ? asConvolution(graph, before) : std::nullopt;
    if (!conv) {
        return std::nullopt;
    }
    matcher.take(graph.firstOperand(activation));
    const bool hasNumbers = !postOp->scalars.front().isNone() && graph.op(activation).arguments.size() > 1;
    if (auto refusal =
            firstRefusal({matcher.obstacle(), checkKernelFits(graph, before, *conv),
                          hasNumbers ? matcher.requireFixedNumbers({activation}) : std::optional<Refusal>(),
                          matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }

    const TensorType& result = matcher.resultType();
    Arguments arguments = kernelArguments(*conv);
    arguments.insert(
        arguments.end(),
        {{"attr", {postOp->name}}, {"scalars", {postOp->scalars}}, {"algorithm", postOp->algorithm}});
    Rewrite rewrite(graph);
    rewrite.run(OpKind::OneDnnConv, std::move(arguments), result);
    Match accepted = matcher.accept(std::move(rewrite));
    accepted.claim.runnable =
        result.device == "cpu" && (result.dtype == "float32" || result.dtype == "bfloat16");
    accepted.claim.caveat = postOp->name == "relu" ? reluCaveat : "";
    return accepted;
}

} // namespace

Rule rule() {
    return {.name = "conv-act",
            .summary = "Runs an activation inside the convolution before it",
            .find = atEachOp(match),
            .after = {"affine-fold", "conv-bn", "gelu", "silu"}};
}

} // namespace fusescope::rules::conv_act
