#include "recorder/replay/delivery.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "recorder/replay/trial.h"

#include <set>

namespace fusescope {
namespace {

void requireSavable(const Graph& recording, NodeId op, const KeptPass& kept) {
    const auto object = kept.objects.lower_bound({op, 0});
    if (object != kept.objects.end() && object->first.first == op) {
        throw Error("The fused model cannot be saved: " + mention(recording, op) +
                        " takes an object, such as a generator or packed weights.",
                    "Give it tensors and numbers only.");
    }
    if (kept.autocast.contains(op)) {
        throw Error("The fused model cannot be saved: " + mention(recording, op) + " runs under autocast.",
                    "Convert the model to that dtype instead.");
    }
}

} // namespace

Delivery deliver(const Program& program, const Graph& recording, const KeptPass& kept) {
    Delivery delivery{.program = program,
                      .realOutputs = kept.outputs,
                      .tolerance = toleranceFor(recording, recording.ops(), true)};
    Registers registers = Executable(program, sourcesFor(program, kept), kept).start();
    std::set<Register> known(program.inputs.begin(), program.inputs.end());
    const auto need = [&](Register id) {
        if (id && known.insert(id).second) {
            delivery.constants[id] = registers[id].detach();
        }
    };
    for (const Call& call : program.calls) {
        requireSavable(recording, call.recorded, kept);
        call.forEachOperand(need);
        for (const Call::Result& result : call.results) {
            known.insert(result.to);
        }
        if (const auto random = kept.randomness.find(call.recorded);
            random != kept.randomness.end() && !delivery.randomState.defined()) {
            delivery.randomState = random->second.state;
        }
    }
    std::ranges::for_each(program.outputs, need);
    return delivery;
}

} // namespace fusescope
