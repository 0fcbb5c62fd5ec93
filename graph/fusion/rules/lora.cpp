// lora: linear(x, W) + linear(linear(x, A), B) * scale as one linear layer, with the weight W + scale * B A.
#include "graph/core/node_text.h"
#include "graph/fusion/match/dense.h"
#include "graph/fusion/match/monomial.h"

namespace fusescope::rules::lora {
namespace {

/// Linear layers in a row, from the last to the first, and the numbers that scale what passes through them.
struct Branch {
    std::vector<Dense> layers;
    double scale = 1;
    NodeId input;
    std::vector<NodeId> ops;
    std::vector<NodeId> withNumbers;
};

std::optional<Branch> branchOf(const Graph& graph, NodeId tensor, std::size_t length) {
    Branch branch{.input = tensor};
    while (branch.input && branch.layers.size() < length) {
        const NodeId made = behind(graph, branch.input, Through::Rows, &branch.ops);
        const NodeId op = branch.ops.emplace_back(graph.tensor(made).producer);
        const Monomial scaled = monomialOf(graph, made, [&](NodeId each) { return each == op; });
        if (const std::optional<Dense> dense = asDense(graph, op)) {
            branch.input = branch.layers.emplace_back(*dense).input;
        } else if (length > 1 && !scaled.ops.empty() && scaled.factors.size() == 1 &&
                   scaled.factors.front().power == 1) {
            branch.input = scaled.factors.front().tensor;
            branch.scale *= scaled.coefficient;
            branch.withNumbers.push_back(op);
        } else {
            return std::nullopt;
        }
    }
    return branch.input ? std::optional(branch) : std::nullopt;
}

Match merge(const Context& context, NodeId add, const Branch& base, const Branch& adapter, NodeId dropout) {
    const Graph& graph = context.graph;
    std::vector<NodeId> ops{add};
    ops.insert(ops.end(), base.ops.begin(), base.ops.end());
    ops.insert(ops.end(), adapter.ops.begin(), adapter.ops.end());
    const Matcher matcher(context, ops);
    const Dense& layer = base.layers.front();
    const Dense& up = adapter.layers.front();
    const Dense& down = adapter.layers.back();
    if (dropout) {
        return matcher.refuse({mention(graph, dropout) + " is active; call model.eval()", dropout});
    }
    if (up.bias || down.bias) {
        return matcher.refuse({"the adapter before " + mention(graph, add) + " has a bias of its own", add});
    }
    if (auto refusal =
            firstRefusal({matcher.obstacle(), matcher.requireConstant(layer.op, {layer.weightName}),
                          matcher.requireConstant(up.op, {up.weightName}),
                          matcher.requireConstant(down.op, {down.weightName}),
                          matcher.requireFixedNumbers(adapter.withNumbers), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(graph);
    const auto [left, right] = layer.outputsFirst ? std::pair(up, down) : std::pair(down, up);
    const NodeId first = orientedWeight(context, rewrite, left, layer.outputsFirst);
    const NodeId second = orientedWeight(context, rewrite, right, layer.outputsFirst);
    const NodeId weight = rewrite.fold(
        OpKind::Addmm,
        {{"self", {layer.weight}}, {"mat1", {first}}, {"mat2", {second}}, {"alpha", {adapter.scale}}});
    const NodeId merged =
        rewrite.rerun(layer.op, {{layer.weightName, {weight}}}, graph.type(graph.op(layer.op).firstResult));
    rewrite.markMain();
    rewrite.reshaped(merged, matcher.resultType().shape);
    return matcher.accept(std::move(rewrite));
}

std::optional<Match> match(const Context& context, NodeId add) {
    const Graph& graph = context.graph;
    for (std::size_t side = 0; graph.is(add, OpKind::Add) && isPlainArithmetic(graph, add) && side < 2;
         ++side) {
        const std::optional<Branch> base = branchOf(graph, graph.operandAt(add, side), 1);
        const std::optional<Branch> adapter =
            base ? branchOf(graph, graph.operandAt(add, 1 - side), 2) : base;
        if (!base || !adapter ||
            graph.type(graph.operandAt(add, 0)).shape != graph.type(graph.operandAt(add, 1)).shape ||
            context.constants.dependsOnInput(base->layers.front().weight)) {
            continue;
        }
        const NodeId input = behind(graph, adapter->input, Through::Rows);
        const NodeId before = graph.tensor(input).producer;
        const NodeId dropout =
            graph.is(before, OpKind::Dropout) && graph.op(before).random ? before : NodeId();
        const NodeId own = behind(graph, base->input, Through::Rows);
        if (own == input || (dropout && graph.firstOperand(dropout) &&
                             own == behind(graph, graph.firstOperand(dropout), Through::Rows))) {
            return merge(context, add, *base, *adapter, own == input ? NodeId() : dropout);
        }
    }
    return std::nullopt;
}

} // namespace

Rule rule() {
    return {.name = "lora",
            .summary = "Merges a low-rank adapter into the weight of the layer beside it",
            .find = atEachOp(match),
            .after = {"attention"},
            .before = {"affine-fold", "linear-act", "matmul-add"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::lora
