// The candidates of an abridged recording, and from them those of the whole one.
#pragma once

#include "graph/analysis/abridgement.h"
#include "graph/fusion/plan/plan.h"

namespace fusescope {

/// What a recording's candidates were copied from.
struct Abridged {
    Abridgement abridgement;
    Fusions fusions;
    /// Each candidate in the middle of a cut, with its like in the next copy.
    std::vector<std::pair<std::size_t, std::size_t>> successions;
    std::vector<std::uint32_t> sources; ///< By candidate of the recording, its place among these.

    /// The plan that does to the abridged graph what these candidates do to the recording. Nothing if they
    /// treat the copies of a stretch differently.
    [[nodiscard]] std::optional<Plan> planFor(const std::vector<std::size_t>& candidates) const;
};

/// Gives each copy that was left out the candidates of the one before the seam. That is sound only where
/// the ends of a stretch have ceased to matter. So there is no result unless the middle eight copies have
/// the same candidates in every respect, and none of those reaches further than three copies.
std::optional<Fusions> expand(const Graph& recording, Abridgement abridgement, Fusions found);

} // namespace fusescope
