// Fusion candidates as regions, for a picture.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/fusion/plan/plan.h"

namespace fusescope {

/// Those that are not `applied` already. Of alternatives, it takes the one in `preferred`, or else the
/// default one. A region's id is its candidate's position.
Regions regionsOf(const Fusions& fusions, const Plan& applied, const Plan& preferred);

} // namespace fusescope
