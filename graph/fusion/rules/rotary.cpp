// rotary: x * cos + rotate(x) * sin, where rotate swaps the halves of x, or its even and odd entries,
// and negates one; or the two halves turned one by one, and then joined.
#include "graph/fusion/match/matcher.h"

namespace fusescope::rules::rotary {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern halves = list({op(OpKind::Neg, {tensor("high")}), tensor("low")});
    const Pattern pairs = op(OpKind::Stack, {halves});
    const Pattern rotated = either({op(OpKind::Cat, {halves}), op(OpKind::Flatten, {pairs}),
                                    op(OpKind::Reshape, {pairs}), op(OpKind::View, {pairs})});
    return (tensor("x") * tensor("cos")) + (rotated * tensor("sin"));
}

/// [a * cos - b * sin, a * sin + b * cos], with the terms in any order and the sign anywhere.
Pattern byHalves() {
    using namespace patterns;
    const auto turned = [](std::string_view first, std::string_view second) {
        const Pattern low = tensor("low") * tensor(first);
        const Pattern high = tensor("high") * tensor(second);
        return either({low + high, low - high, high - low});
    };
    const Pattern halves = list({turned("cos", "sin"), turned("sin again", "cos again")});
    return either({op(OpKind::Cat, {halves}), op(OpKind::Stack, {halves})});
}

std::optional<Match> matchHalves(const Context& context, NodeId last) {
    static const Pattern pattern = byHalves();
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    const Matcher matcher(context, *found);
    const auto wholeOf = [&](std::string_view half) {
        const NodeId cut = matcher.producer(found->tensor(half));
        return cut && isView(graph, cut) ? behind(graph, graph.firstOperand(cut)) : NodeId();
    };
    // The pattern cannot tell a half from its factor.
    const auto areHalves = [&](std::string_view a, std::string_view b) {
        return wholeOf(a) && wholeOf(a) == wholeOf(b) && found->tensor(a) != found->tensor(b);
    };
    return areHalves("low", "high") || areHalves("cos", "sin")
               ? std::optional(matcher.estimate(OpKind::Rotary))
               : std::nullopt;
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const Pattern pattern = written();
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found) {
        return matchHalves(context, last);
    }
    Matcher matcher(context, *found);
    for (const char* half : {"low", "high"}) {
        const NodeId cut = matcher.producer(found->tensor(half));
        if (!cut || !isView(graph, cut)) {
            return std::nullopt;
        }
        const NodeId whole = behind(graph, graph.firstOperand(cut));
        if (whole != behind(graph, found->tensor("x")) && whole != behind(graph, found->tensor("cos"))) {
            return std::nullopt;
        }
        matcher.take(found->tensor(half));
    }
    return matcher.estimate(OpKind::Rotary);
}

} // namespace

Rule rule() {
    return {.name = "rotary",
            .summary = "A rotary position embedding as one kernel",
            .find = atEachOp(match),
            .after = {"swiglu"},
            .before = {"pointwise"},
            .phase = Rule::Phase::Leftovers,
            .isOneFunction = true};
}

} // namespace fusescope::rules::rotary
