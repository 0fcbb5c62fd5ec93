// matmul-add: a matrix product and the sum after it as one op. C++ spells a linear layer this way.
#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/dense.h"

#include <fmt/format.h>

namespace fusescope::rules::matmul_add {
namespace {

/// The matrix that `weight` is the transpose of, if only this product reads the transpose.
NodeId takeTranspose(const Graph& graph, Matcher& matcher, NodeId weight) {
    const NodeId turn = graph.tensor(weight).producer;
    if (!turn || !transposesMatrices(graph, turn) || graph.edgesFrom(weight).size() != 1 ||
        graph.isOutput(weight)) {
        return {};
    }
    matcher.take(weight);
    return graph.firstOperand(turn);
}

Match fuse(const Context& context, Matcher& matcher, NodeId product, NodeId addend) {
    const Graph& graph = context.graph;
    const NodeId add = matcher.ops().back();
    const std::optional<Dense> dense = asDense(graph, product);
    const TensorType& result = graph.type(graph.op(product).firstResult);
    const Shape& added = graph.type(addend).shape;
    const bool isVector = dense && !added.empty() && added.back() == dense->features &&
                          elementCount(added) == static_cast<double>(dense->features);
    const bool viewed = graph.type(graph.op(add).firstResult).shape != result.shape;
    const bool fitsAddmm = !viewed && (!dense || result.shape.size() == 2);
    if (matcher.has(graph.tensor(addend).producer)) {
        return matcher.refuse(readElsewhere(graph, product, add));
    }
    if (elementCount(matcher.resultType().shape) != elementCount(result.shape) || (!isVector && !fitsAddmm)) {
        return matcher.refuse({fmt::format("{} adds a tensor of {}, which is no bias for a product of {}",
                                           mention(graph, add), shapeText(added), shapeText(result.shape)),
                               add});
    }
    if (!isContiguous(matcher.resultType())) {
        return matcher.refuse(
            {mention(graph, add) + " gives a result that is not contiguous, and the fused op's is", add});
    }
    const NodeId untransposed =
        isVector && !fitsAddmm ? takeTranspose(graph, matcher, dense->weight) : NodeId();
    if (auto refusal = firstRefusal({matcher.obstacle(), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(graph);
    const std::vector<Value>& factors = graph.op(product).arguments;
    NodeId sum;
    if (!dense) {
        sum = rewrite.run(OpKind::Baddbmm,
                          {{"self", {addend}}, {"batch1", factors[0]}, {"batch2", factors[1]}}, result);
    } else if (fitsAddmm) {
        sum = rewrite.run(OpKind::Addmm, {{"self", {addend}}, {"mat1", factors[0]}, {"mat2", factors[1]}},
                          result);
    } else {
        const NodeId weight = untransposed ? untransposed : orientedWeight(context, rewrite, *dense, true);
        const NodeId bias = rewrite.reshaped(addend, {dense->features});
        sum = rewrite.run(OpKind::Linear, {{"input", factors[0]}, {"weight", {weight}}, {"bias", {bias}}},
                          result);
    }
    rewrite.reshaped(sum, matcher.resultType().shape);
    return matcher.accept(std::move(rewrite));
}

/// With a matrix on the right, or of two equal batches of matrices.
bool hasFusedForm(const Graph& graph, NodeId product) {
    if (!graph.is(product, OpKind::Matmul) || graph.op(product).arguments.size() != 2) {
        return false;
    }
    const NodeId left = graph.op(product).arguments[0].tensor();
    const NodeId right = graph.op(product).arguments[1].tensor();
    return asDense(graph, product) ||
           (left && right && graph.type(left).shape.size() == 3 && graph.type(right).shape.size() == 3 &&
            graph.type(left).shape[0] == graph.type(right).shape[0]);
}

std::optional<Match> match(const Context& context, NodeId add) {
    const Graph& graph = context.graph;
    const std::vector<Value>& arguments = graph.op(add).arguments;
    if (!graph.is(add, OpKind::Add) || arguments.size() < 2 || !isPlainArithmetic(graph, add)) {
        return std::nullopt;
    }
    std::optional<Match> found;
    for (std::size_t side = 0; side < 2 && (!found || found->refusal); ++side) {
        Matcher matcher(context, add);
        const NodeId addend = arguments[1 - side].tensor();
        const NodeId product = matcher.producer(arguments[side].tensor(), Through::Rows);
        if (addend && !graph.type(addend).shape.empty() && hasFusedForm(graph, product)) {
            matcher.take(arguments[side].tensor(), Through::Rows);
            found = fuse(context, matcher, product, addend);
        }
    }
    return found;
}

} // namespace

Rule rule() {
    return {.name = "matmul-add",
            .summary = "Adds a bias inside the matrix product",
            .find = atEachOp(match),
            .after = {"attention"},
            .before = {"affine-fold", "linear-bn"}};
}

} // namespace fusescope::rules::matmul_add
