// The step from one stage to the next.
#pragma once

#include "graph/fusion/plan/stage.h"

namespace fusescope {

/// Replaces each match, which must be legal and share no op with another. Every layer stays, even if
/// it is left empty. The builder checks each node, so the result is valid or this throws.
Stage applyMatches(const Stage& stage, std::string_view rule, const std::vector<Match>& matches);

} // namespace fusescope
