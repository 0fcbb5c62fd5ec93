#include "graph/fusion/plan/proof.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cmath>
#include <format>

// The JSON is written by hand, because the Python package builds from this folder without any library.
namespace fusescope {
namespace {

std::string number(std::optional<double> value) {
    return value && std::isfinite(*value) ? numberText(*value) : "null";
}

std::string textOrNull(const std::string& text) {
    return text.empty() ? "null" : jsonText(text);
}

template <class Items, class Projection = std::identity>
std::string listOf(const Items& items, Projection projection = {}) {
    std::string text;
    for (const auto& item : items) {
        text += std::format("{}{}", text.empty() ? "" : ",", std::invoke(projection, item));
    }
    return "[" + text + "]";
}

std::string checkJson(const Check* check) {
    if (check == nullptr) {
        return "null";
    }
    const std::optional<Timing>& timing = check->timing;
    return std::format(
        R"({{"passed":{},"error":{},"speedup":{},"error_float64":{},"error_perturbed":{},"note":{},"timing":{}}})",
        check->passed, number(check->error), timing ? number(timing->speedup) : "null",
        number(check->errorInFloat64), number(check->errorPerturbed), textOrNull(check->note),
        timing ? std::format(R"({{"before":{},"after":{},"low":{},"high":{},"control":{},"helps":{}}})",
                             number(timing->before), number(timing->after), number(timing->low),
                             number(timing->high), number(timing->control), timing->helps())
               : "null");
}

std::string candidateJson(std::size_t id, const Candidate& candidate, bool selected, const Check* check) {
    const Refusal refusal = candidate.refusal.value_or(Refusal());
    const auto range = [&](std::size_t at) {
        return candidate.ranges ? listOf(std::span(*candidate.ranges).subspan(at, 2), number) : "null";
    };
    return std::format(
        R"({{"id":{},"rule":{},"ops":{},"status":"{}","reason":{},"selected":{},"runnable":{},"bytes_saved":{:.0f},)"
        R"("verified":{},"ops_removed":{},"needs":{},"alternatives":{},"obstacle":{},"caveat":{},"name":{},)"
        R"("range_before":{},"range_after":{}}})",
        id, jsonText(candidate.rule), listOf(candidate.ops, &NodeId::index),
        candidate.refusal ? "blocked" : "legal", textOrNull(refusal.reason), selected, candidate.runnable,
        candidate.bytesSaved, checkJson(check), candidate.opsRemoved, listOf(candidate.needs),
        listOf(candidate.alternatives), refusal.obstacle ? std::to_string(refusal.obstacle.index()) : "null",
        textOrNull(candidate.caveat), textOrNull(candidate.name), range(0), range(2));
}

} // namespace

bool Proof::passed() const {
    return whole.passed &&
           std::ranges::all_of(candidates, [](const auto& entry) { return entry.second.passed; });
}

void writeFusionsJson(Output& out, const Fusions& fusions, const Plan& plan, const Proof* proof) {
    const Plan& chosen = proof != nullptr ? proof->plan : plan;
    out += "{\"candidates\":[";
    for (std::size_t id = 0; id < fusions.candidates.size(); ++id) {
        const Check* check =
            proof != nullptr && proof->candidates.contains(id) ? &proof->candidates.at(id) : nullptr;
        out += id == 0 ? "\n  " : ",\n  ";
        out += candidateJson(id, fusions.candidates[id], chosen.contains(id), check);
    }
    out +=
        std::format(R"(],{} "plan":{{"ops_before":{},"ops_after":{},"verified":{},"ops_after_runnable":{},)"
                    R"("replayed_exactly":{}}}}}{})",
                    '\n', fusions.opsBefore, fusions.opsAfter(chosen),
                    checkJson(proof != nullptr ? &proof->whole : nullptr),
                    fusions.opsAfter(runnablePart(fusions, chosen)),
                    proof != nullptr ? std::format("{}", proof->replayedExactly) : "null", '\n');
}

void requireGeneral(const Graph& recording) {
    const Context context(recording);
    for (const NodeId op : recording.ops()) {
        const Leak leak = recording.op(op).leak;
        const NodeId decider = shapeDecider(recording, op);
        const char* fault = nullptr;
        if (leak != Leak::None && context.constants.dependsOnInput(op)) {
            fault = leak == Leak::Branch ? "branched on its input's values"
                                         : "took values of its input out of torch";
        } else if (decider && context.constants.dependsOnInput(decider)) {
            fault = "took a shape from its input's values";
        }
        if (fault != nullptr) {
            throw Error(
                std::format("The fused model would be wrong for other inputs: the pass {}, through {}.",
                            fault, mention(recording, op)),
                "Write that step with tensor ops, such as torch.where, or fuse the parts before and after "
                "it.");
        }
    }
}

} // namespace fusescope
