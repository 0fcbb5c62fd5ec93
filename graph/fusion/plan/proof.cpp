#include "graph/fusion/plan/proof.h"

#include <algorithm>
#include <cmath>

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

void KeptProof::keepTimingsOf(const KeptProof& earlier) {
    if (!timedOn.empty()) {
        return;
    }
    timedOn = earlier.timedOn;
    for (auto& [key, check] : proof.candidates) {
        if (const auto old = earlier.proof.candidates.find(key);
            old != earlier.proof.candidates.end() && check.passed && check.kernel == old->second.kernel) {
            check.timing = old->second.timing;
        }
    }
    if (proof.plan == earlier.proof.plan && proof.whole.passed &&
        proof.deliversKernels == earlier.proof.deliversKernels) {
        proof.whole.timing = earlier.proof.whole.timing;
    }
}

void noteKernels(Fusions& fusions, const Proof& proof) {
    for (Candidate& candidate : fusions.candidates) {
        const Check* check = proof.checkOf(candidate);
        candidate.runnable =
            candidate.runnable || (proof.deliversKernels && check != nullptr && !check->kernel.empty());
    }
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

} // namespace fusescope
