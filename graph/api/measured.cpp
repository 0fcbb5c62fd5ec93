#include "graph/api/measured.h"

#include "graph/core/text.h"
#include "graph/fusion/plan/plan_regions.h"
#include <fmt/format.h>

namespace fusescope {

Measured::Measured(KeptProof kept, const Fusions& fusions) : KeptProof(std::move(kept)) {
    FusedTimes byOps;
    for (const Candidate& candidate : fusions.candidates) {
        if (const Check* check = proof.checkOf(candidate); check != nullptr && check->timing) {
            byOps[candidate.ops] = nanosecondsIn(check->timing->afterBySpeedup());
        }
    }
    times = byOps.empty() ? nullptr : std::make_shared<const FusedTimes>(std::move(byOps));
}

/// A step is timed against the graph that the steps before it leave, so what those gained is added to its
/// own.
Tested::Tested(const Fusions& fusions, const Proof& proof, std::span<const std::size_t> candidates) {
    for (const std::size_t candidate : candidates) {
        const Check* own = proof.checkOf(fusions.candidates[candidate]);
        if (own == nullptr) {
            continue;
        }
        std::vector<std::size_t> steps = stepsOf(fusions, candidate);
        steps.push_back(candidate);
        bool holds = true;
        for (const std::size_t step : steps) {
            const Check* check = proof.checkOf(fusions.candidates[step]);
            holds = holds && (check == nullptr || check->passed);
            if (check != nullptr && check->timing && own->timing) {
                const double fused = check->timing->afterBySpeedup();
                before += check->timing->before - (step == candidate ? 0 : fused);
                after += step == candidate ? fused : 0;
                differs = differs || check->timing->helps() || check->timing->hurts();
            }
        }
        ++(holds ? passed : failed);
    }
}

std::string Tested::text() const {
    constexpr double least = 1.01;
    if (failed > 0) {
        return passed + failed == 1 ? "failed" : fmt::format("{} failed", failed);
    }
    if (after <= 0 || before <= 0) {
        return passed > 0 ? "verified" : "";
    }
    const double ratio = std::max(before / after, after / before);
    return differs && ratio > least ? fmt::format("{:.2f}× {}", ratio, before > after ? "faster" : "slower")
                                    : "within noise";
}

} // namespace fusescope
