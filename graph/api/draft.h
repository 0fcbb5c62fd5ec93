// The user's choices among a recording's fusions at one moment.
#pragma once

#include "graph/api/catalogue.h"
#include "graph/api/choices.h"

namespace fusescope {

/// One state of the choices, with the sums that the window shows. It never changes.
struct Draft {
    /// If an `earlier` one has the same candidates, this shares its catalogue, and looks only at the
    /// candidates whose ticks differ.
    static std::shared_ptr<const Draft> of(const Graph& recording, Choices choices,
                                           const Draft* earlier = nullptr);

    [[nodiscard]] const Fusions& fusions() const { return *choices.fusions; }
    [[nodiscard]] bool isTicked(std::size_t candidate) const {
        return fusions().isChosen(choices.plan, candidate);
    }
    /// Whether it and all its repeats are.
    [[nodiscard]] bool isFamilyTicked(std::size_t candidate) const {
        return tickedIn[catalogue->familyPlaces[candidate]] == catalogue->familyOf(candidate).members.size();
    }

    Choices choices;
    std::shared_ptr<const Catalogue> catalogue;
    std::vector<std::size_t> tickedIn; ///< By family, how many of its members are.
    double trafficSaved = 0;
    std::size_t opsAfter = 0;
    std::size_t opsAfterRunnable = 0;
};

} // namespace fusescope
