// Fusion candidates as regions, for a picture.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/fusion/plan/plan.h"

namespace fusescope {

/// "conv + bn + relu", or "gelu".
std::string labelOf(const Graph& recording, const Fusions& fusions, std::size_t candidate);

/// A candidate's smaller steps: those that it needs, and those that they need, the first step first.
std::vector<std::size_t> stepsOf(const Fusions& fusions, std::size_t candidate);
/// The estimated memory traffic that it saves, with its smaller steps.
double trafficSavedBy(const Fusions& fusions, std::size_t candidate);

/// The largest steps of `ticked`; where those leave room, the largest of `offered`, and then of the default
/// plan; and last the blocked candidates. A region's id is its candidate's position.
std::vector<Region> regionsOf(const Graph& recording, const Fusions& fusions, const Plan& ticked,
                              const Plan& offered);

} // namespace fusescope
