// conv-act: runs an activation inside the convolution before it, as oneDNN's post-ops do.
#include "graph/core/convolution.h"
#include "graph/core/text.h"
#include "graph/fusion/matcher.h"
#include "graph/fusion/rules/rules.h"

#include <format>

namespace fusescope::rules {
namespace {

/// An activation as `mkldnn::_convolution_pointwise` is told of it.
struct PostOp {
    std::string name;
    Value::List scalars;
    Value algorithm;
};

std::optional<PostOp> asPostOp(const Graph& graph, NodeId op) {
    const std::string& name = graph.meaning(op).name;
    if (name == "relu" || name == "sigmoid" || name == "tanh" || name == "hardswish" ||
        name == "hardsigmoid") {
        return PostOp{name};
    }
    if (name == "silu") {
        return PostOp{"swish"};
    }
    if (name == "relu6") {
        return PostOp{"hardtanh", {{0.0}, {6.0}}};
    }
    if (name == "hardtanh") {
        return PostOp{name, {{graph.argument(op, "min_val").data}, {graph.argument(op, "max_val").data}}};
    }
    if (name == "leaky_relu") {
        return PostOp{name, {{graph.argument(op, "negative_slope").data}}};
    }
    if (name == "gelu") {
        return PostOp{name, {}, graph.argument(op, "approximate")};
    }
    return std::nullopt;
}

Verdict check(const Context& context, const Matcher& matcher, NodeId convOp, const Convolution& conv,
              NodeId activation, const PostOp& postOp) {
    const Graph& graph = context.graph;
    if (Verdict verdict = matcher.obstacle()) {
        return verdict;
    }
    if (conv.transposed || !conv.batched || conv.padding.empty()) {
        const char* trait = conv.transposed ? "is transposed"
                            : !conv.batched ? "has no batch axis"
                                            : "pads its two sides differently";
        return Refusal{
            std::format("{} {}, which the fused kernel does not support", mention(graph, convOp), trait),
            convOp};
    }
    if (!graph.argument(activation, "out").isNone()) {
        return Refusal{mention(graph, activation) + " writes its result into another tensor; drop out=",
                       activation};
    }
    const bool hasNumbers = !postOp.scalars.empty() && graph.op(activation).arguments.size() > 1;
    return firstOf(
        {hasNumbers ? matcher.requireFixedNumbers({activation}) : Verdict(), matcher.requireOneDtype()});
}

std::optional<Match> match(const Context& context, NodeId activation) {
    const Graph& graph = context.graph;
    std::optional<PostOp> postOp = asPostOp(graph, activation);
    if (!postOp) {
        return std::nullopt;
    }
    Matcher matcher(context, activation);
    const NodeId before = matcher.producer(graph.firstOperand(activation));
    const auto conv =
        before && graph.meaning(before).name == "conv" ? asConvolution(graph, before) : std::nullopt;
    if (!conv) {
        return std::nullopt;
    }
    matcher.take(graph.firstOperand(activation));
    if (Verdict verdict = check(context, matcher, before, *conv, activation, *postOp)) {
        return matcher.refuse(std::move(*verdict));
    }

    const TensorType& result = matcher.resultType();
    Rewrite rewrite(graph);
    rewrite.run("mkldnn::_convolution_pointwise",
                {{"X", {conv->input}},
                 {"W", {conv->weight}},
                 {"B", tensorOrNone(conv->bias)},
                 {"padding", Value::list(conv->padding)},
                 {"stride", Value::list(conv->stride)},
                 {"dilation", Value::list(conv->dilation)},
                 {"groups", {conv->groups}},
                 {"attr", {postOp->name}},
                 {"scalars", {postOp->scalars}},
                 {"algorithm", postOp->algorithm}},
                result);
    Match accepted = matcher.accept(std::move(rewrite));
    accepted.runnable = result.device == "cpu" && (result.dtype == "float32" || result.dtype == "bfloat16");
    if (postOp->name == "relu") {
        accepted.caveat = "The fused ReLU turns NaN into 0.";
    }
    return accepted;
}

} // namespace

Rule convAct() {
    return {"conv-act",
            "Runs an activation inside the convolution before it",
            {"affine-fold", "conv-bn", "gelu", "silu"},
            match};
}

} // namespace fusescope::rules
