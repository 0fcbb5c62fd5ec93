// Turns a recording and a plan into the fused graph.
#pragma once

#include "graph/fusion/plan/plan.h"

#include <stop_token>

namespace fusescope {

/// The positions of the plan's candidates that no rule matches once its groups and the rest are applied.
std::vector<std::size_t> missedBy(const std::shared_ptr<const Graph>& recording, const Fusions& fusions,
                                  const Plan& plan);

/// `rules` are those that found the candidates. Throws Error, naming the choice, if one is not applied, and
/// Stopped if asked to stop.
Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
                const std::vector<Rule>& rules = allRules(),
                std::shared_ptr<const FusedTimes> times = nullptr, Bodies bodies = Bodies::Whole,
                const std::stop_token& stop = {});

/// The most bytes of activations that are live once the plan is applied, without its estimates.
double fusedPeak(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan);

} // namespace fusescope
