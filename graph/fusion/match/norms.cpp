#include "graph/fusion/match/norms.h"

#include "graph/backends/backend.h"
#include "graph/fusion/match/written_norm.h"

#include <algorithm>

namespace fusescope {

std::optional<Match> matchNorm(const Context& context, NodeId last, OpKind kind) {
    const Graph& graph = context.graph;
    const std::optional<WrittenNorm> norm = writtenNormAt(graph, last, kind);
    if (!norm) {
        return std::nullopt;
    }
    const Found& found = norm->found;
    const Matcher matcher(context, found);
    std::vector<NodeId> withNumbers;
    std::ranges::copy_if(found.ops, std::back_inserter(withNumbers), [&](NodeId op) {
        return graph.meaning(op).has(Trait::Pointwise) &&
               (!graph.operandAt(op, 1) || numberIn(graph, graph.op(op).arguments[1]) ||
                numberIn(graph, graph.op(op).arguments[0]));
    });
    if (auto refusal = firstRefusal({norm->refusal, matcher.obstacle(),
                                     matcher.requireFixedNumbers(withNumbers), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Arguments arguments{{"input", {found.tensor("x")}}, {"eps", {norm->eps}}};
    for (const char* name : {"weight", "bias"}) {
        if (const NodeId tensor = found.tensor(name)) {
            arguments.emplace_back(name, Value{tensor});
        }
    }
    arguments.emplace_back("normalized_shape", Value::list(norm->shape));
    Rewrite rewrite(graph);
    TensorType plain = matcher.resultType();
    plain.strides = contiguousStrides(plain.shape);
    const NodeId normalised = rewrite.run(kind, std::move(arguments), plain);
    rewrite.markMain();
    if (!isContiguous(
            matcher.resultType())) { // Written out, it kept the layout of x, which a later view may need.
        const NodeId blank =
            rewrite.run(OpKind::EmptyLike, {{"self", {found.tensor("x")}}}, matcher.resultType());
        rewrite.run(OpKind::Copy, {{"self", {blank}}, {"src", {normalised}}}, matcher.resultType());
    }
    const bool isApart = needsKernel(kind, plain);
    // A sum that is divided by a number is a mean only at the recorded size.
    const bool counts = std::ranges::any_of(
        found.ops, [&](NodeId op) { return graph.is(op, OpKind::Sum) || graph.is(op, OpKind::Norm); });
    return matcher.accept(
        std::move(rewrite),
        {.runnable = !isApart, .generable = isApart, .holdsSizes = counts, .slack = norm->slack});
}

} // namespace fusescope
