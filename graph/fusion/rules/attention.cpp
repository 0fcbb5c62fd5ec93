// attention: softmax(q @ kᵀ * scale + mask) @ v as scaled_dot_product_attention.
#include "graph/core/text.h"
#include "graph/fusion/matcher.h"
#include "graph/fusion/rules/rules.h"

#include <algorithm>

namespace fusescope::rules {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern product = op("matmul", {tensor("q"), tensor("keys")});
    const Pattern scores = either({scaled(product, "scale"), product});
    const Pattern masked = either(
        {scores + tensor("bias"), op("masked_fill", {scores, tensor("hidden"), number("fill")}), scores});
    const Pattern weights = op("softmax", {masked});
    return op("matmul", {either({weights, op("dropout", {weights})}), tensor("v")});
}

/// Whether `op` swaps the last two axes.
bool transposesMatrices(const Graph& graph, NodeId op) {
    if (!op || !graph.firstOperand(op) || graph.meaning(op).name != "transpose" ||
        graph.name(op).ends_with('_')) {
        return false;
    }
    const auto rank = static_cast<double>(graph.type(graph.firstOperand(op)).shape.size());
    const auto fromEnd = [&](std::string_view name) {
        const double axis = graph.argument(op, name).number().value_or(0);
        return axis < 0 ? axis : axis - rank;
    };
    return fromEnd("dim0") + fromEnd("dim1") == -3;
}

Verdict checkForm(const Graph& graph, const Found& found, NodeId last) {
    const Shape& q = graph.type(found.tensor("q")).shape;
    const auto sameBatch = [&](std::string_view name) {
        const Shape& other = graph.type(found.tensor(name)).shape;
        return q.size() >= 2 && other.size() == q.size() && std::equal(q.begin(), q.end() - 2, other.begin());
    };
    if (!sameBatch("keys") || !sameBatch("v")) {
        return Refusal{"the query, key and value of " + mention(graph, last) +
                           " differ in their leading axes; expand them first",
                       last};
    }
    Shape scores = q;
    scores.back() = graph.type(found.tensor("keys")).shape.back();
    for (const NodeId op : found.ops) {
        if (graph.op(op).random) {
            return Refusal{mention(graph, op) + " is active; call model.eval()", op};
        }
        if (graph.meaning(op).name != "softmax") {
            continue;
        }
        const double axis = graph.argument(op, "dim").number().value_or(0);
        if (axis != -1 && axis != static_cast<double>(q.size() - 1)) {
            return Refusal{mention(graph, op) + " does not run over the last axis, the keys", op};
        }
        const NodeId mask = std::min(found.tensor("bias"), found.tensor("hidden"));
        if (graph.type(graph.firstOperand(op)).shape != scores ||
            (mask && graph.type(mask).shape.size() < 2)) {
            return Refusal{"the mask before " + mention(graph, op) +
                               " is larger than the scores, or has fewer than two axes",
                           op};
        }
    }
    // Anything less negative could still get weight beside large scores.
    if (const double fill = found.number("fill", -1e9); !(fill <= -1e9)) {
        return Refusal{"the mask before " + mention(graph, last) + " fills with " + numberText(fill) +
                           ", which does not hide a key; use -inf",
                       last};
    }
    if (found.tensor("bias") && graph.type(found.tensor("bias")).dtype == "bool") {
        return Refusal{"a bool mask is added to the scores before " + mention(graph, last) +
                           ", as ones and zeros",
                       last};
    }
    return std::nullopt;
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const Pattern pattern = written();
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    Matcher matcher(context, *found);
    NodeId key = found->tensor("keys");
    const NodeId transpose = graph.tensor(key).producer;
    const bool ownsTranspose = transposesMatrices(graph, transpose) && graph.edgesFrom(key).size() == 1 &&
                               !graph.isOutput(key) && !context.aliases.writerBetween(key, transpose, last) &&
                               !isNoOp(graph, transpose);
    if (ownsTranspose) {
        matcher.take(key);
    }
    if (Verdict verdict = firstOf({checkForm(graph, *found, last), matcher.obstacle(),
                                   matcher.requireFixedNumbers(found->withNumbers),
                                   matcher.requireOneDtype(found->tensor("hidden"))})) {
        return matcher.refuse(std::move(*verdict));
    }

    Rewrite rewrite(graph);
    if (ownsTranspose) {
        key = graph.firstOperand(transpose);
    } else {
        TensorType turned = graph.type(key);
        std::swap(turned.shape.rbegin()[0], turned.shape.rbegin()[1]);
        turned.strides.clear();
        key = rewrite.run("aten::mT", {{"self", {key}}}, turned);
    }
    NodeId mask = found->tensor("bias");
    if (const NodeId hidden = found->tensor("hidden")) { // The op's bool mask says what to keep.
        mask = rewrite.run("aten::logical_not", {{"self", {hidden}}}, graph.type(hidden));
    }
    const NodeId attended = rewrite.run("aten::scaled_dot_product_attention",
                                        {{"query", {found->tensor("q")}},
                                         {"key", {key}},
                                         {"value", {found->tensor("v")}},
                                         {"attn_mask", tensorOrNone(mask)},
                                         {"scale", {found->number("scale", 1)}}},
                                        matcher.resultType());
    rewrite.markMain();
    // The op lays its result out as the query is, and a later view may need what matmul gave.
    rewrite.run("aten::contiguous", {{"self", {attended}}}, matcher.resultType());
    Match accepted = matcher.accept(std::move(rewrite));
    accepted.caveat =
        mask ? "A row whose keys are all masked gives zeros, where the original gives NaN or their mean."
             : "";
    return accepted;
}

} // namespace

Rule attention() {
    return {"attention", "Replaces attention written out with scaled_dot_product_attention", {}, match};
}

} // namespace fusescope::rules
