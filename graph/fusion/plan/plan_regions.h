// Fusion candidates as regions, for a picture.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/fusion/plan/plan.h"

namespace fusescope {

struct Proof;

/// "conv + bn + relu", or "gelu".
std::string labelOf(const Graph& recording, const Fusions& fusions, std::size_t candidate);

/// A candidate's smaller steps: those that it needs, and those that they need, the first step first.
std::vector<std::size_t> stepsOf(const Fusions& fusions, std::size_t candidate);
/// The estimated memory traffic that it saves, with its smaller steps.
double trafficSavedBy(const Fusions& fusions, std::size_t candidate);

/// Every candidate, the largest first. A region's id is its candidate's position. One that `proof` has run as
/// a generated kernel is no estimate. The arguments must outlive the pool.
RegionPool poolOf(const Graph& recording, const Fusions& fusions, const Proof* proof = nullptr);
/// The largest steps of `ticked`; where those leave room, the largest of `offered`, and then of the default
/// plan; and last the blocked candidates.
std::vector<RegionPool::Pick> picksOf(const RegionPool& pool, const Fusions& fusions, const Plan& ticked,
                                      const Plan& offered);
/// The same, in words.
std::vector<Region> regionsOf(const Graph& recording, const Fusions& fusions, const Plan& ticked,
                              const Plan& offered);

} // namespace fusescope
