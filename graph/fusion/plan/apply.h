// Turns a recording and a plan into the fused graph.
#pragma once

#include "graph/fusion/plan/plan.h"

namespace fusescope {

/// `rules` are those that found the candidates. Throws Error, naming the choice, if one is not applied.
Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
                const std::vector<Rule>& rules = allRules());

} // namespace fusescope
