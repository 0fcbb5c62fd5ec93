// norm-linear: folds the scale at the end of a norm into the linear layers that read it. A `layer_norm` op is
// left alone, since its kernel scales for nothing.
#include "graph/analysis/cost.h"
#include "graph/backends/backend.h"
#include "graph/fusion/match/dense.h"
#include "graph/fusion/match/hoist.h"
#include "graph/fusion/match/written_norm.h"

#include <algorithm>

namespace fusescope::rules::norm_linear {
namespace {

bool endsNorm(const Graph& graph, NodeId tensor) {
    NodeId op = graph.tensor(behind(graph, tensor)).producer;
    if (isCast(graph, op)) {
        op = graph.tensor(behind(graph, graph.firstOperand(op))).producer;
    }
    return op && (graph.is(op, OpKind::LayerNorm) || graph.is(op, OpKind::RmsNorm) ||
                  writtenNormAt(graph, op, OpKind::RmsNorm) || writtenNormAt(graph, op, OpKind::LayerNorm));
}

/// The place among the op's arguments of a vector that scales a norm's result.
std::optional<std::size_t> scaleIn(const Graph& graph, NodeId op) {
    const auto fits = [&](std::size_t place) {
        const Shape& shape = graph.type(graph.op(op).firstResult).shape;
        return graph.operandAt(op, place) && !shape.empty() &&
               graph.type(graph.operandAt(op, place)).shape == Shape{shape.back()};
    };
    if (graph.op(op).resultCount != 1 || writes(graph, op)) {
        return std::nullopt;
    }
    if (graph.is(op, OpKind::RmsNorm) && !graph.op(op).fusion &&
        needsKernel(OpKind::RmsNorm, graph.type(graph.op(op).firstResult))) {
        return fits(2) ? std::optional<std::size_t>(2) : std::nullopt;
    }
    for (std::size_t side = 0; graph.is(op, OpKind::Mul) && side < 2; ++side) {
        const NodeId other = graph.operandAt(op, 1 - side);
        if (other && fits(side) && graph.type(other).shape == graph.type(graph.op(op).firstResult).shape &&
            endsNorm(graph, other)) {
            return side;
        }
    }
    return std::nullopt;
}

/// Adds the linear layers that read `tensor`, and the no-ops on the way. False if anything else needs it, or
/// a weight is tied to another layer, where folding would keep it twice.
bool gather(const Graph& graph, NodeId tensor, std::vector<Dense>& layers, std::vector<NodeId>& ops) {
    return !graph.isOutput(tensor) && !graph.edgesFrom(tensor).empty() &&
           std::ranges::all_of(graph.edgesFrom(tensor), [&](const Edge& edge) {
               if (!graph.isOp(edge.to)) {
                   return false;
               }
               ops.push_back(edge.to);
               const std::optional<Dense> dense = asDense(graph, edge.to);
               if (dense && dense->input == tensor && dense->bias != tensor &&
                   graph.edgesFrom(dense->weight).size() == 1) {
                   layers.push_back(*dense);
                   return true;
               }
               return isNoOp(graph, edge.to) && gather(graph, graph.op(edge.to).firstResult, layers, ops);
           });
}

std::optional<Match> match(const Context& context, NodeId scaling) {
    const Graph& graph = context.graph;
    const std::optional<std::size_t> place = scaleIn(graph, scaling);
    std::vector<Dense> layers;
    std::vector<NodeId> ops{scaling};
    if (!place || !gather(graph, graph.op(scaling).firstResult, layers, ops)) {
        return std::nullopt;
    }
    const Matcher matcher(context, ops);
    auto hoisted = hoistFor(context, matcher);
    const std::string& scaleName = graph.schema(scaling).arguments[*place];
    std::optional<Refusal> refusal =
        firstRefusal({matcher.requireConstant(scaling, {scaleName}), matcher.requireOneDtype()});
    for (const Dense& dense : layers) {
        refusal = refusal ? refusal : matcher.requireConstant(dense.op, {dense.weightName, dense.biasName});
    }
    if (refusal || std::holds_alternative<Refusal>(hoisted)) {
        return matcher.refuse(refusal ? *refusal : std::get<Refusal>(hoisted));
    }

    Rewrite rewrite(graph);
    const TensorType& normed = graph.type(graph.op(scaling).firstResult);
    NodeId input = graph.operandAt(scaling, *place == 0 ? 1 : 0);
    if (graph.is(scaling, OpKind::RmsNorm)) {
        input = rewrite.rerun(scaling, {{scaleName, {}}}, normed);
        rewrite.markAs(scaling, false);
    }
    for (const Dense& dense : layers) {
        const Shape along =
            dense.outputsFirst ? Shape{1, normed.shape.back()} : Shape{normed.shape.back(), 1};
        const NodeId scale = rewrite.fold(
            OpKind::Reshape, {{"self", {graph.operandAt(scaling, *place)}}, {"shape", Value::list(along)}},
            along);
        const NodeId weight = rewrite.fold(OpKind::Mul, {{"self", {dense.weight}}, {"other", {scale}}});
        const NodeId old = graph.op(dense.op).firstResult;
        const std::string& inputName = graph.schema(dense.op).arguments[graph.meaning(dense.op).roles.input];
        rewrite.replace(old, rewrite.rerun(dense.op, {{inputName, {input}}, {dense.weightName, {weight}}},
                                           graph.type(old)));
        &dense == &layers.front() ? rewrite.markMain() : rewrite.markAs(dense.op, false);
    }
    Match accepted = matcher.accept(std::move(rewrite), {.yields = true});
    accepted.hoisted = std::get<std::vector<NodeId>>(std::move(hoisted));
    accepted.claim.bytesSaved = 2 * byteCount(normed);
    return accepted;
}

} // namespace

Rule rule() {
    return {.name = "norm-linear",
            .summary = "Folds a norm's scale into the linear layers after it",
            .find = atEachOp(match),
            .after = {"layer-norm", "lora", "rms-norm"},
            .before = {"linear-act"}};
}

} // namespace fusescope::rules::norm_linear
