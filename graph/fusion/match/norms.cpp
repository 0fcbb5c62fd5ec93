#include "graph/fusion/match/norms.h"

#include "graph/backends/backend.h"
#include "graph/core/text.h"

#include <algorithm>
#include <numeric>

namespace fusescope {
namespace {

/// The trailing sizes of "x" that every reduction in the pattern runs over, or why there are none.
std::variant<Shape, Refusal> normalisedShape(const Graph& graph, const Found& found) {
    const Shape& shape = graph.type(found.tensor("x")).shape;
    std::optional<Shape> common;
    for (const NodeId op : found.ops) {
        if (graph.meaning(op).category != Category::Reduction) {
            continue;
        }
        Shape axes = graph.argument(op, "dim").integers();
        for (std::int64_t& axis : axes) {
            axis += axis < 0 ? std::ssize(shape) : 0;
        }
        std::ranges::sort(axes);
        Shape trailing(axes.size());
        std::iota(trailing.begin(), trailing.end(), std::ssize(shape) - std::ssize(axes));
        if (axes.empty() || axes.size() > shape.size() || axes != trailing || common.value_or(axes) != axes) {
            return Refusal{
                mention(graph, op) + " does not run over the same last axes as the rest of the norm", op};
        }
        if (!graph.argument(op, "keepdim").isTrue()) {
            return Refusal{mention(graph, op) +
                               " drops its axis, so its result broadcasts along another; pass keepdim=True",
                           op};
        }
        common = axes;
    }
    return Shape(shape.end() - std::ssize(common.value_or(Shape())), shape.end());
}

} // namespace

std::optional<Match> matchNorm(const Context& context, const WrittenNorm& norm, NodeId last) {
    const Graph& graph = context.graph;
    const auto found = find(graph, norm.pattern, last);
    if (!found || found->number("exponent", 2) != 2) {
        return std::nullopt;
    }
    const auto reduced = normalisedShape(graph, *found);
    const Shape* shape = std::get_if<Shape>(&reduced);
    Arguments arguments{{"input", {found->tensor("x")}}, {"eps", {found->number("eps", 0)}}};
    for (const char* name : {"weight", "bias"}) {
        if (const NodeId tensor = found->tensor(name)) {
            if (shape == nullptr || graph.type(tensor).shape != *shape) {
                return std::nullopt; // Some other operand: the norm ends earlier.
            }
            arguments.emplace_back(name, Value{tensor});
        }
    }
    const Matcher matcher(context, *found);
    if (shape == nullptr) {
        return matcher.refuse(std::get<Refusal>(reduced));
    }
    if (auto refusal = firstRefusal(
            {norm.checkFormula != nullptr ? norm.checkFormula(graph, *found) : std::optional<Refusal>(),
             matcher.obstacle(), matcher.requireFixedNumbers(found->withNumbers),
             matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    arguments.emplace_back("normalized_shape", Value::list(*shape));
    Rewrite rewrite(graph);
    TensorType plain = matcher.resultType();
    plain.strides = contiguousStrides(plain.shape);
    const NodeId normalised = rewrite.run(norm.op, std::move(arguments), plain);
    rewrite.markMain();
    if (!isContiguous(
            matcher.resultType())) { // Written out, it kept the layout of x, which a later view may need.
        const NodeId blank =
            rewrite.run(OpKind::EmptyLike, {{"self", {found->tensor("x")}}}, matcher.resultType());
        rewrite.run(OpKind::Copy, {{"self", {blank}}, {"src", {normalised}}}, matcher.resultType());
    }
    const bool isApart = needsKernel(norm.op, plain);
    return matcher.accept(std::move(rewrite), {.runnable = !isApart, .generable = isApart});
}

} // namespace fusescope
