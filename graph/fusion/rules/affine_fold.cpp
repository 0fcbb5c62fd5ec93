// affine-fold: folds arithmetic with a constant into the convolution or linear layer before it.
#include "graph/analysis/cost.h"
#include "graph/core/text.h"
#include "graph/fusion/rules/rules.h"
#include "graph/fusion/weighted.h"

namespace fusescope::rules {
namespace {

bool variesOnlyByChannel(const Shape& constant, const Shape& result, std::size_t channelAxis) {
    if (constant.size() > result.size()) {
        return false;
    }
    for (std::size_t axis = 0; axis < constant.size(); ++axis) {
        if (constant[axis] != 1 && axis + result.size() - constant.size() != channelAxis) {
            return false;
        }
    }
    return true;
}

/// The constant with one entry for each channel, in the weight's dtype.
NodeId perChannel(Rewrite& rewrite, const Value& constant, NodeId weight, const Shape& channels) {
    const NodeId tensor = constant.tensor();
    if (!tensor) {
        return rewrite.fold("aten::new_full",
                            {{"self", {weight}}, {"size", Value::list(channels)}, {"fill_value", constant}},
                            channels);
    }
    const Shape flat{static_cast<std::int64_t>(elementCount(rewrite.type(tensor).shape))};
    const NodeId entries =
        rewrite.fold("aten::reshape", {{"self", {tensor}}, {"shape", Value::list(flat)}}, flat);
    const NodeId blank =
        rewrite.fold("aten::new_zeros", {{"self", {weight}}, {"size", Value::list(channels)}}, channels);
    return rewrite.fold("aten::copy", {{"self", {blank}}, {"src", {entries}}});
}

Match fold(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId last,
           std::size_t constantAt) {
    const Value& constant = graph.op(last).arguments[constantAt];
    const Shape& shape = graph.type(graph.op(weighted.op).firstResult).shape;
    if (constant.tensor() &&
        (!variesOnlyByChannel(graph.type(constant.tensor()).shape, shape, weighted.channelAxis) ||
         matcher.resultType().shape != shape)) {
        return matcher.refuse({"the constant of " + mention(graph, last) +
                                   " varies along another axis than the output channels",
                               last});
    }
    if (Verdict verdict = firstOf(
            {matcher.obstacle(),
             matcher.requireConstant(weighted.op, {weighted.weightName, weighted.biasName}),
             constant.tensor() ? matcher.requireConstant(last, {graph.schema(last).arguments[constantAt]})
                               : matcher.requireFixedNumbers({last}),
             matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*verdict));
    }
    Rewrite rewrite(graph);
    const std::string& name = graph.meaning(last).name;
    NodeId values =
        perChannel(rewrite, {constant.data}, graph.argument(weighted.op, weighted.weightName).tensor(),
                   {weighted.channels});
    if (name == "sub" || name == "div") {
        values = rewrite.fold(name == "sub" ? "aten::neg" : "aten::reciprocal", {{"self", {values}}});
    }
    const bool scales = name == "mul" || name == "div";
    rerunScaled(graph, rewrite, weighted, scales ? values : NodeId(), scales ? NodeId() : values,
                matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

std::optional<Match> match(const Context& context, NodeId last) {
    const Graph& graph = context.graph;
    const std::string& name = graph.meaning(last).name;
    const std::vector<Value>& arguments = graph.op(last).arguments;
    const bool commutes = name == "mul" || name == "add";
    if ((!commutes && name != "sub" && name != "div") || arguments.size() < 2 ||
        !isPlainArithmetic(graph, last)) {
        return std::nullopt;
    }
    for (std::size_t at = 0; at < (commutes ? 2U : 1U); ++at) {
        Matcher matcher(context, last);
        const Value& other = arguments[1 - at];
        const auto weighted = asWeighted(graph, matcher.producer(arguments[at].tensor()));
        if (weighted &&
            (other.number() || (other.tensor() && !context.constants.dependsOnInput(other.tensor()) &&
                                matcher.producer(other.tensor()) != weighted->op))) {
            matcher.take(arguments[at].tensor());
            return fold(graph, matcher, *weighted, last, 1 - at);
        }
    }
    return std::nullopt;
}

} // namespace

Rule affineFold() {
    // These take constants that belong to a larger pattern, or the batch norm before them.
    return {"affine-fold",
            "Folds arithmetic with a constant into a weight and bias",
            {"attention", "conv-bn", "gelu", "layer-norm", "linear-bn", "rms-norm"},
            match};
}

} // namespace fusescope::rules
