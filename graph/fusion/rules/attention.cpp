// attention: softmax(q @ kᵀ * scale + mask) @ v as scaled_dot_product_attention.
#include "graph/core/text.h"
#include "graph/fusion/match/matcher.h"

#include <algorithm>
#include <cmath>

namespace fusescope::rules::attention {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern product = op(OpKind::Matmul, {tensor("q"), tensor("keys")});
    const Pattern scores = either({scaled(product, "scale"), product});
    const Pattern masked =
        either({scores + tensor("bias"), op(OpKind::MaskedFill, {scores, tensor("hidden"), number("fill")}),
                op(OpKind::Where, {tensor("shown"), scores, number("fill")}), scores});
    // In half precision the softmax is often taken in float32, as the fused op takes it too.
    const Pattern weights =
        either({op(OpKind::Softmax, {masked}), op(OpKind::To, {op(OpKind::Softmax, {masked})})});
    return op(OpKind::Matmul, {either({weights, op(OpKind::Dropout, {weights})}), tensor("v")});
}

/// An operand of the first product, with the ops that only scale or turn it for that product.
struct Factor {
    NodeId tensor;
    double scale = 1;
    bool turned = false;
};

Factor takeFactor(const Context& context, Matcher& matcher, NodeId tensor, bool mayTurn) {
    const Graph& graph = context.graph;
    Factor factor{tensor};
    for (NodeId op; (op = graph.tensor(factor.tensor).producer);) {
        if (graph.edgesFrom(factor.tensor).size() != 1 || graph.isOutput(factor.tensor) ||
            writes(graph, op) ||
            context.aliases.writerBetween(graph.firstOperand(op) ? graph.firstOperand(op) : tensor, op,
                                          matcher.ops().back()) ||
            !graph.firstOperand(op) || graph.type(graph.firstOperand(op)).dtype != graph.type(tensor).dtype) {
            break;
        }

        const bool isArithmetic = (graph.is(op, OpKind::Mul) || graph.is(op, OpKind::Div)) &&
                                  isPlainArithmetic(graph, op) && graph.op(op).arguments.size() > 1;
        const std::optional<double> number =
            isArithmetic ? numberIn(graph, graph.op(op).arguments[1]) : std::nullopt;
        if (number && *number > 0 && !matcher.requireFixedNumbers({op})) {
            factor.scale *= graph.is(op, OpKind::Mul) ? *number : 1 / *number;
        } else if (mayTurn && !factor.turned && transposesMatrices(graph, op)) {
            factor.turned = true;
        } else {
            break;
        }
        matcher.take(factor.tensor);
        factor.tensor = graph.firstOperand(op);
    }
    return factor;
}

NodeId maskOf(const Found& found) {
    return std::min({found.tensor("bias"), found.tensor("hidden"), found.tensor("shown")});
}

std::optional<Refusal> checkForm(const Graph& graph, const Found& found, NodeId last) {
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
        if (!graph.is(op, OpKind::Softmax)) {
            continue;
        }
        const double axis = graph.argument(op, "dim").number().value_or(0);
        if (axis != -1 && axis != static_cast<double>(q.size() - 1)) {
            return Refusal{mention(graph, op) + " does not run over the last axis, the keys", op};
        }
        const NodeId mask = maskOf(found);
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

/// The op's mask is added to the scores, or is bool and says what to keep.
NodeId fusedMask(const Graph& graph, Rewrite& rewrite, const Found& found, TensorType number) {
    const NodeId hidden = found.tensor("hidden");
    if (!std::isfinite(found.number("fill", -HUGE_VAL))) {
        return hidden ? rewrite.run(OpKind::LogicalNot, {{"self", {hidden}}}, graph.type(hidden))
                      : maskOf(found);
    }
    // A finite fill weighs the keys of a row that is masked whole alike. So does adding a number that
    // swallows any score, even in float64. It is a power of two, so that a kernel can scale it exactly.
    number.shape = {};
    const NodeId hides = rewrite.literal(number, {number.dtype == "float16" ? -HUGE_VAL : -0x1p100});
    const NodeId shows = rewrite.literal(number, {0});
    number.shape = graph.type(maskOf(found)).shape;
    number.strides.clear();
    return rewrite.run(Callee(OpKind::Where).withOverload("self"),
                       {{"condition", {maskOf(found)}},
                        {"self", {hidden ? hides : shows}},
                        {"other", {hidden ? shows : hides}}},
                       number);
}

std::string caveatOf(const Found& found) {
    const std::string row =
        "A row whose keys are all masked with -inf gives zeros, where the original gives NaN.";
    const std::string key =
        "A NaN or an infinity in a masked key reaches the result, where the original drops it.";
    if (!found.numbers.contains("fill")) {
        return maskOf(found) ? row : "";
    }
    return std::isfinite(found.number("fill", 0)) ? key : row + " " + key;
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const Pattern pattern = written();
    const Graph& graph = context.graph;
    const auto found = find(graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    Matcher matcher(context, *found);
    const Factor query = takeFactor(context, matcher, found->tensor("q"), false);
    const Factor keys = takeFactor(context, matcher, found->tensor("keys"), true);
    const NodeId softmax =
        *std::ranges::find_if(found->ops, [&](NodeId op) { return graph.is(op, OpKind::Softmax); });
    const NodeId weights = graph.op(softmax).firstResult;
    const bool inFloat32 =
        graph.type(weights).dtype == "float32" && matcher.resultType().dtype.ends_with("float16");
    if (auto refusal = firstRefusal({checkForm(graph, *found, last), matcher.obstacle(),
                                     matcher.requireFixedNumbers(found->withNumbers),
                                     matcher.requireOneDtype({found->tensor("hidden"), found->tensor("shown"),
                                                              inFloat32 ? weights : NodeId()})})) {
        return matcher.refuse(std::move(*refusal));
    }

    Rewrite rewrite(graph);
    NodeId key = keys.tensor;
    if (!keys.turned) {
        TensorType turned = graph.type(key);
        std::swap(turned.shape.rbegin()[0], turned.shape.rbegin()[1]);
        turned.strides.clear();
        key = rewrite.view(OpKind::MT, {{"self", {key}}}, {turned});
    }
    const NodeId mask = fusedMask(graph, rewrite, *found, matcher.resultType());
    const NodeId attended = rewrite.run(OpKind::Attention,
                                        {{"query", {query.tensor}},
                                         {"key", {key}},
                                         {"value", {found->tensor("v")}},
                                         {"attn_mask", tensorOrNone(mask)},
                                         {"scale", {found->number("scale", 1) * query.scale * keys.scale}}},
                                        matcher.resultType());
    rewrite.markMain();
    // The op lays its result out as the query is, and a later view may need what matmul gave.
    rewrite.run(OpKind::Contiguous, {{"self", {attended}}}, matcher.resultType());
    Match accepted = matcher.accept(std::move(rewrite));
    accepted.claim.caveat = caveatOf(*found);
    return accepted;
}

} // namespace

Rule rule() {
    return {.name = "attention",
            .summary = "Replaces attention written out with scaled_dot_product_attention",
            .find = atEachOp(match),
            .after = {"rms-norm"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::attention
