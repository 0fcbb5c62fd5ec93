// pad-conv: lets a convolution do the zero padding before it.
#include "graph/core/node_text.h"
#include "graph/fusion/match/weighted.h"

namespace fusescope::rules::pad_conv {
namespace {

/// What is wrong with the padding, or an empty string. `sides` has a pair for each axis, last axis first.
std::string faultOf(const Graph& graph, NodeId pad, const Shape& sides, std::size_t spatialAxes) {
    if (const auto* mode = graph.argument(pad, "mode").as<std::string>();
        mode != nullptr && *mode != "constant") {
        return "is '" + *mode + "' padding, and a convolution pads with zeros";
    }
    if (graph.argument(pad, "value").number().value_or(0) != 0) {
        return "pads with another value than zero";
    }
    for (std::size_t i = 0; i + 1 < sides.size(); i += 2) {
        if (sides[i] != sides[i + 1] || sides[i] < 0) {
            return "crops, or pads the two sides of an axis differently";
        }
        if (sides[i] != 0 && i / 2 >= spatialAxes) {
            return "pads the channels or the batch";
        }
    }
    return {};
}

std::optional<Match> match(const Context& context, NodeId last) {
    const Graph& graph = context.graph;
    const auto conv = graph.is(last, OpKind::Conv) ? asConvolution(graph, last) : std::nullopt;
    Matcher matcher(context, last);
    const NodeId pad = conv ? matcher.producer(conv->input) : NodeId();
    if (!graph.is(pad, OpKind::Pad) || !graph.firstOperand(pad) || !isPlainArithmetic(graph, last)) {
        return std::nullopt;
    }
    matcher.take(conv->input);
    const Shape sides = graph.argument(pad, "pad").integers();
    if (const std::string fault = faultOf(graph, pad, sides, conv->kernel.size()); !fault.empty()) {
        return matcher.refuse({mention(graph, pad) + " " + fault, pad});
    }
    if (conv->transposed || graph.argument(last, "padding").as<Value::List>() == nullptr) {
        return matcher.refuse(
            {mention(graph, last) + (conv->transposed ? " is transposed, so its own padding crops"
                                                      : " has its padding by name; give it in numbers"),
             last});
    }
    if (auto refusal = firstRefusal({matcher.obstacle(), matcher.requireFixedNumbers({pad})})) {
        return matcher.refuse(std::move(*refusal));
    }
    Shape padding = conv->padding;
    for (std::size_t axis = 0; axis < std::min(padding.size(), sides.size() / 2); ++axis) {
        padding[padding.size() - 1 - axis] += sides[2 * axis];
    }
    Rewrite rewrite(graph);
    rewrite.rerun(last,
                  {{graph.schema(last).arguments.front(), {graph.firstOperand(pad)}},
                   {"padding", Value::list(padding)}},
                  matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace

Rule rule() {
    return {.name = "pad-conv",
            .summary = "Lets a convolution do the zero padding before it",
            .find = atEachOp(match)};
}

} // namespace fusescope::rules::pad_conv
