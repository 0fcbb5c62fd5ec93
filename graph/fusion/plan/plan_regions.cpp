#include "graph/fusion/plan/plan_regions.h"

#include <algorithm>

namespace fusescope {
namespace {

int levelOf(const Fusions& fusions, const Plan& applied, std::size_t candidate) {
    int level = 0;
    for (const std::size_t need : fusions.candidates[candidate].needs) {
        level =
            fusions.isChosen(applied, need) ? level : std::max(level, levelOf(fusions, applied, need) + 1);
    }
    return level;
}

} // namespace

Regions regionsOf(const Fusions& fusions, const Plan& applied, const Plan& preferred) {
    const auto isPreferred = [&](std::size_t index) { return fusions.isChosen(preferred, index); };
    Regions regions{"fusion candidate"};
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        const bool isOffered =
            candidate.refusal || fusions.defaultPlan.contains(candidate.key) || isPreferred(index);
        if (isOffered && !applied.contains(candidate.key) &&
            std::ranges::none_of(candidate.alternatives, isPreferred)) {
            const auto hue = std::ranges::find(allRules(), candidate.rule, &Rule::name) - allRules().begin();
            regions.all.push_back({index, candidate.rule, static_cast<std::size_t>(hue), candidate.ops,
                                   candidate.refusal ? candidate.refusal->reason : "",
                                   levelOf(fusions, applied, index)});
        }
    }
    return regions;
}

} // namespace fusescope
