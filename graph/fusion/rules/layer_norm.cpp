// layer-norm: (x - mean) / sqrt(var + eps), with or without a weight and a bias.
#include "graph/core/text.h"
#include "graph/fusion/match/norms.h"

namespace fusescope::rules::layer_norm {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern x = tensor("x");
    const Pattern centred = x - op(OpKind::Mean, {x});
    const Pattern variance = either({op(OpKind::Mean, {squared(centred)}), op(OpKind::Var, {x})});
    const Pattern deviation =
        either({op(OpKind::Sqrt, {variance + number("eps")}),
                either({op(OpKind::Std, {x}), op(OpKind::Sqrt, {variance})}) + number("outer eps")});
    const Pattern plain =
        either({centred / deviation, centred * op(OpKind::Rsqrt, {variance + number("eps")})});
    const Pattern weighted = either({plain * tensor("weight"), (centred * tensor("weight")) / deviation});
    return either({weighted + tensor("bias"), weighted, plain});
}

std::optional<Refusal> checkFormula(const Graph& graph, const Found& found) {
    for (const NodeId op : found.ops) {
        const Value& unbiased = graph.argument(op, "unbiased");
        const bool corrects =
            unbiased.isNone() ? graph.argument(op, "correction").number() != 0 : unbiased.isTrue();
        if ((graph.is(op, OpKind::Var) || graph.is(op, OpKind::Std)) && corrects) {
            return Refusal{
                mention(graph, op) +
                    " is unbiased, and layer norm divides by n; pass correction=0 if that was meant",
                op};
        }
    }
    if (found.numbers.contains("outer eps")) {
        return Refusal{mention(graph, found.withNumbers.back()) +
                           " adds eps outside the square root, and layer norm adds it inside",
                       found.withNumbers.back()};
    }
    return std::nullopt;
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const WrittenNorm norm{written(), OpKind::LayerNorm, checkFormula};
    return matchNorm(context, norm, last);
}

} // namespace

Rule rule() {
    return {.name = "layer-norm",
            .summary = "Replaces a layer norm written out with the one op",
            .find = atEachOp(match),
            .after = {"silu"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::layer_norm
