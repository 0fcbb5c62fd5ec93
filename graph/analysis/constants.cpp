#include "graph/analysis/constants.h"

namespace fusescope {
namespace {

/// A truth value only chooses a path, as a branch does, even if `item` took it out: `if pad in ids`.
bool givesNumbers(const Graph& graph, NodeId op) {
    const NodeId operand = graph.firstOperand(op);
    const bool isTruth = operand && graph.type(operand).dtype == "bool";
    return graph.op(op).leak == Leak::Memory || (graph.op(op).leak == Leak::Number && !isTruth);
}

} // namespace

Constants::Constants(const Graph& graph, const Aliases& aliases)
    : varies_(graph.size()), fromInput_(graph.size()) {
    for (const NodeId id : graph.ids()) {
        bool fromInput = false;
        bool varies = false;
        if (graph.isOp(id)) {
            varies = graph.op(id).random;
        } else if (graph.isTensor(id)) {
            const Origin origin = graph.tensor(id).origin;
            const bool isState =
                origin == Origin::Parameter || origin == Origin::Buffer || origin == Origin::Held;
            fromInput = origin == Origin::Input;
            varies = isState && !aliases.writers(id).empty();
        }
        for (const Edge& edge : graph.edgesInto(id)) {
            if (edge.kind != EdgeKind::Order) {
                fromInput = fromInput || fromInput_[edge.from.index()];
                varies = varies || varies_[edge.from.index()];
            }
        }
        fromInput_[id.index()] = fromInput;
        varies_[id.index()] = varies || fromInput;
        if (!firstEscape_ && fromInput && graph.isOp(id) && givesNumbers(graph, id)) {
            firstEscape_ = id;
        }
    }
}

NodeId shapeDecider(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    NodeId decider;
    const std::vector<Value>& arguments = graph.op(op).arguments;
    const bool takesMask = meaning.kind == OpKind::Index || meaning.kind == OpKind::MaskedSelect;
    if (meaning.quirk == Quirk::DynamicShape) {
        decider = graph.firstOperand(op);
    } else if (takesMask && arguments.size() > 1) {
        arguments[1].forEachTensor(
            [&](NodeId index) { decider = isMaskIndex(graph.type(index)) ? index : decider; });
    } else if (meaning.kind == OpKind::RepeatInterleave && graph.argument(op, "output_size").isNone()) {
        decider = graph.argument(op, "repeats").tensor();
    }
    return decider;
}

} // namespace fusescope
