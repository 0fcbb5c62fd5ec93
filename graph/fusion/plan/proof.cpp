#include "graph/fusion/plan/proof.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace fusescope {
namespace {

double quantile(std::vector<double> values, double share) {
    std::ranges::sort(values);
    return values[static_cast<std::size_t>(std::lround(share * static_cast<double>(values.size() - 1)))];
}

} // namespace

Timing Timing::of(const std::vector<std::vector<double>>& times) {
    const auto speedup = [&](std::size_t which, double share) {
        std::vector<double> ratios(times[0].size());
        std::ranges::transform(times[0], times[which], ratios.begin(), std::divides());
        return quantile(std::move(ratios), share);
    };
    return {quantile(times[0], 0.5), quantile(times[1], 0.5),
            speedup(1, 0.5),         speedup(1, 0.25),
            speedup(1, 0.75),        times.size() > 2 ? std::optional(speedup(2, 0.5)) : std::nullopt};
}

bool Proof::passed() const {
    return whole.passed &&
           std::ranges::all_of(candidates, [](const auto& entry) { return entry.second.passed; });
}

const Check* Proof::checkOf(const Candidate& candidate) const {
    const auto found = candidates.find(candidate.key);
    return found != candidates.end() ? &found->second : nullptr;
}

Plan fasterPart(const Fusions& fusions, const Proof& proof) {
    Plan faster;
    for (const std::size_t index : fusions.chosenIn(runnablePart(fusions, proof.plan))) {
        if (const Check* check = proof.checkOf(fusions.candidates[index]);
            check != nullptr && check->timing && check->timing->helps()) {
            choose(faster, fusions, index, true);
        }
    }
    return faster;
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
