#include "graph/api/draft.h"

#include "graph/api/background.h"

namespace fusescope {

std::shared_ptr<const Draft> Draft::of(const Graph& recording, Choices choices, const Draft* earlier) {
    const Fusions& fusions = *choices.fusions;
    const bool follows = earlier != nullptr && earlier->choices.fusions == choices.fusions;
    Draft draft = follows ? *earlier
                          : Draft{.catalogue = std::make_shared<const Catalogue>(recording, fusions),
                                  .opsAfter = fusions.opsBefore,
                                  .opsAfterRunnable = fusions.opsBefore};
    draft.tickedIn.resize(draft.catalogue->families.size());
    const std::vector<bool> before = fusions.flagsOf(draft.choices.plan);
    const std::vector<bool> after = fusions.flagsOf(choices.plan);
    for (std::size_t index = 0; index < after.size(); ++index) {
        if (after[index] == before[index]) {
            continue;
        }
        const auto add = [](auto& sum, auto amount, bool adds) { sum = adds ? sum + amount : sum - amount; };
        const Candidate& candidate = fusions.candidates[index];
        add(draft.tickedIn[draft.catalogue->familyPlaces[index]], 1U, after[index]);
        add(draft.trafficSaved, candidate.bytesSaved, after[index]); // Counts of bytes add up exactly.
        add(draft.opsAfter, candidate.opsRemoved, before[index]);
        add(draft.opsAfterRunnable, fusions.canRun(index) ? candidate.opsRemoved : 0, before[index]);
    }
    draft.choices = std::move(choices);
    return freedInBackground(std::move(draft));
}

} // namespace fusescope
