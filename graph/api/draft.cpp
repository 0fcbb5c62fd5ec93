#include "graph/api/draft.h"

#include "graph/api/background.h"

namespace fusescope {

std::shared_ptr<const Draft> Draft::of(const Graph& recording, Choices choices, const Draft* earlier) {
    const Fusions& fusions = *choices.fusions;
    Draft draft{.catalogue = earlier != nullptr && earlier->choices.fusions == choices.fusions
                                 ? earlier->catalogue
                                 : std::make_shared<const Catalogue>(recording, fusions),
                .opsAfter = fusions.opsAfter(choices.plan),
                .opsAfterRunnable = fusions.opsAfterRunnable(choices.plan)};
    draft.tickedIn.resize(draft.catalogue->families.size());
    for (const std::size_t index : fusions.chosenIn(choices.plan)) {
        ++draft.tickedIn[draft.catalogue->familyPlaces[index]];
        draft.trafficSaved += fusions.candidates[index].bytesSaved;
    }
    draft.choices = std::move(choices);
    return freedInBackground(std::move(draft));
}

} // namespace fusescope
