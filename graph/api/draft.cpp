#include "graph/api/draft.h"

#include "graph/api/background.h"

namespace fusescope {

std::shared_ptr<const Draft> Draft::of(Choices choices) {
    const Fusions& fusions = *choices.fusions;
    Draft draft{{},
                totalsByRule(fusions, choices.plan),
                fusions.opsAfter(choices.plan),
                fusions.opsAfter(runnablePart(fusions, choices.plan)),
                choices.plan == fusions.defaultPlan};
    draft.choices = std::move(choices);
    return freedInBackground(std::move(draft));
}

Measured Measured::of(std::shared_ptr<const Fusions> fusions, Proof proof) {
    Measured measured{Draft::of({std::move(fusions), proof.plan}), std::move(proof)};
    const Fusions& all = measured.draft->fusions();
    for (const auto& [key, check] : measured.proof.candidates) {
        RuleResult& result = measured.byRule[all.candidates[all.positions.at(key)].rule];
        ++(check.passed ? result.passed : result.failed);
        result.before += check.timing ? check.timing->before : 0;
        result.after += check.timing ? check.timing->before / check.timing->speedup : 0;
    }
    return measured;
}

} // namespace fusescope
