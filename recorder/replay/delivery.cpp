#include "recorder/replay/delivery.h"

#include "graph/analysis/constants.h"
#include "recorder/replay/trial.h"

#include <set>

namespace fusescope {
namespace {

/// What `calls` and `outputs` need, other than `known` and the calls' own results.
std::map<Register, at::Tensor> readBy(const std::vector<Call>& calls, const std::vector<Register>& outputs,
                                      std::set<Register> known, Registers& registers) {
    std::map<Register, at::Tensor> tensors;
    const auto need = [&](Register id) {
        if (id && known.insert(id).second) {
            tensors[id] = registers[id].detach();
        }
    };
    for (const Call& call : calls) {
        call.forEachOperand(need);
        for (const Call::Result& result : call.results) {
            known.insert(result.to);
        }
    }
    std::ranges::for_each(outputs, need);
    return tensors;
}

/// With `isPatch`, the graph that the program goes into still reads for itself the numbers that the pass
/// read.
std::map<RecordedId, at::Tensor> bakedInto(const Program& program, const Graph& recording,
                                           const KeptPass& kept, bool isPatch) {
    const Aliases aliases(recording);
    const Constants constants(recording, aliases);
    std::set<NodeId> staying;
    for (const Call& call : program.calls) {
        staying.insert(call.recorded);
    }
    std::map<RecordedId, at::Tensor> baked;
    std::vector<bool> isBaked(recording.size());
    for (const NodeId id : recording.ids() | std::views::reverse) {
        const bool leaks = recording.isOp(id) && recording.op(id).leak != Leak::None && !isPatch;
        const bool wasRead = recording.isTensor(id) &&
                             (recording.tensor(id).values() || recording.tensor(id).causal != Causal::No) &&
                             std::ranges::any_of(recording.edgesFrom(id), [&](const Edge& edge) {
                                 return !staying.contains(edge.to);
                             });
        if ((isBaked[id.index()] || leaks || wasRead) && constants.isConstant(id)) {
            std::ranges::for_each(recording.edgesInto(id),
                                  [&](const Edge& edge) { isBaked[edge.from.index()] = true; });
            if (const auto source = kept.sources.find(id); source != kept.sources.end()) {
                baked.emplace(id, source->second);
            }
        }
    }
    return baked;
}

} // namespace

Delivery deliver(const Proved& proved, const Graph& recording, const KeptPass& kept,
                 const ProofSetting& setting) {
    const Program& program = proved.plain ? *proved.plain : proved.program;
    Workshop workshop(setting.generate);
    const Tensors sources = sourcesFor(program, kept);
    const Executable executable(proved.program, sources, kept, {.generate = workshop.generator()});
    Registers registers = executable.start();
    Delivery delivery{.program = program,
                      .fast = proved.plain ? std::optional(proved.program) : std::nullopt,
                      .constants = readBy(program.calls, program.outputs,
                                          {program.inputs.begin(), program.inputs.end()}, registers),
                      .foldedFrom = readBy(program.setup, {}, {}, registers),
                      .baked = bakedInto(proved.program, recording, kept, setting.pinned.has_value()),
                      .outputs = executable.run(),
                      .tolerance = toleranceFor(recording, recording.ops(), true)};
    for (const Register written : program.dirty) {
        if (delivery.constants.contains(written)) {
            delivery.copiedFrom.emplace(written, sources.at(program[written].node));
        }
    }
    for (const Call& call : program.calls) {
        const auto random = kept.randomness.find(call.recorded);
        if (random != kept.randomness.end()) {
            delivery.draws = true;
            delivery.randomStates.try_emplace(random->second.generator.device().str(), random->second.state);
        }
    }
    return delivery;
}

} // namespace fusescope
