#include "graph/lower/attention.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

bool hasHeadsInside(const TensorType& type) {
    return type.strides.size() == 4 && type.strides[1] < type.strides[2];
}

/// oneDNN's result lies as the query does. A rewrite copies it, but the model's own op must have lain so too.
bool fitsOneDnn(const Program& program, const Call& call) {
    if (call.meaning().kind != OpKind::Attention || call.schema->name != Callee(OpKind::Attention).name ||
        call.random || call.argument("dropout_p").number().value_or(0) != 0) {
        return false;
    }
    const std::optional<TensorType>& query = program[call.operandAt(0)].type;
    const std::optional<TensorType>& result = program[call.results.front().to].type;
    return isPlainFloat(query) && isPlainFloat(result) && query->shape.size() == 4 &&
           (!call.recorded || hasHeadsInside(*query) == hasHeadsInside(*result));
}

} // namespace

std::string prepareAttention(Program& program, const Lowering& lowering) {
    // Preparing takes milliseconds for each length, and a decoder has another length in every step.
    if (lowering.target != Lowering::Target::Module || lowering.kernels == Lowering::Kernels::Portable ||
        lowering.outputs.empty() || lowering.hasSymbols) {
        return {};
    }
    std::size_t count = 0;
    for (Call& call : program.calls) {
        if (lowering.isPinned(call) || !fitsOneDnn(program, call)) {
            continue;
        }
        call.work = call.argument("is_causal").isTrue() ? "causal attention" : "attention";
        call.forEachOperand([&](Register id) {
            call.work += " " + shapeText(program[id].type.value_or(TensorType()).shape);
        });
        if (lowering.takes(call.work)) {
            call.packs = true;
            call.recorded = {};
            program.note(call, "oneDNN");
            ++count;
        }
    }
    return count == 0 ? "" : fmt::format("Runs the products of {} in oneDNN.", plural(count, "attention op"));
}

} // namespace fusescope
