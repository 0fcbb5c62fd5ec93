// conv-add-act: relu(conv(x) + residual) as one kernel.
#include "graph/core/node_text.h"
#include "graph/fusion/match/kernels.h"

#include <fmt/format.h>

namespace fusescope::rules::conv_add_act {
namespace {

std::optional<Refusal> checkResidual(const Graph& graph, const Matcher& matcher, NodeId add, NodeId convOp,
                                     NodeId residual) {
    const TensorType& own = graph.type(graph.op(convOp).firstResult);
    const TensorType& other = graph.type(residual);
    if (matcher.has(graph.tensor(residual).producer)) {
        return readElsewhere(graph, convOp, add);
    }
    if (other.shape != own.shape) {
        return Refusal{fmt::format("{} broadcasts {} against {}, and the fused kernel needs one shape",
                                   mention(graph, add), shapeText(other.shape), shapeText(own.shape)),
                       add};
    }
    if (isContiguous(own) != isContiguous(matcher.resultType())) {
        return Refusal{mention(graph, add) + " mixes memory formats; convert the whole model to one", add};
    }
    return std::nullopt;
}

/// `side` is the operand of the `add` that the convolution would be.
std::optional<Match> match(const Context& context, NodeId relu, std::size_t side) {
    const Graph& graph = context.graph;
    Matcher matcher(context, relu);
    const NodeId add = matcher.producer(graph.firstOperand(relu));
    if (!graph.is(add, OpKind::Add) || !isPlainArithmetic(graph, add) || graph.op(add).arguments.size() < 2) {
        return std::nullopt;
    }
    const NodeId summand = graph.op(add).arguments[side].tensor();
    const NodeId residual = graph.op(add).arguments[1 - side].tensor();
    const NodeId before = matcher.producer(summand);
    const auto conv = graph.is(before, OpKind::Conv) ? asConvolution(graph, before) : std::nullopt;
    if (!conv || !residual) {
        return std::nullopt;
    }
    matcher.take(graph.firstOperand(relu));
    matcher.take(summand);
    if (auto refusal =
            firstRefusal({matcher.obstacle(), checkResidual(graph, matcher, add, before, residual),
                          checkKernelFits(graph, before, *conv), requireFixedSettings(graph, matcher, relu),
                          matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(graph);
    Claim claim;
    runKernel(rewrite, kernelFor(graph, relu, conv).value(),
              {conv->input, conv->weight, conv->bias, residual}, matcher.resultType(), claim);
    return acceptKernel(matcher, std::move(rewrite), claim);
}

/// Where two convolutions are added, either could take the other as its residual.
std::vector<Match> find(const Context& context, std::span<const NodeId> ops) {
    std::vector<Match> matches;
    for (const NodeId op : ops) {
        const std::optional<Kernel::Activation> activation = asActivation(context.graph, op);
        const bool isRelu =
            activation && activation->kind == OpKind::Relu && context.graph.op(op).resultCount > 0;
        for (std::size_t side = 0; isRelu && side < 2; ++side) {
            if (auto found = match(context, op, side)) {
                matches.push_back(std::move(*found));
            }
        }
    }
    return matches;
}

} // namespace

Rule rule() {
    return {.name = "conv-add-act",
            .summary = "Runs a residual sum and its ReLU inside the convolution",
            .find = find,
            .after = {"affine-fold", "conv-bn"}};
}

} // namespace fusescope::rules::conv_add_act
