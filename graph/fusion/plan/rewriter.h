// The step from one stage to the next.
#pragma once

#include "graph/fusion/plan/stage.h"

namespace fusescope {

/// Replaces each match, which must be legal and share no op with another. Every layer stays, even if
/// it is left empty. The builder checks each node, so the result is valid or this throws. A stage that is
/// moved in, and whose graph nothing else holds, gives its ops to the next instead of having them copied.
Stage applyMatches(Stage stage, std::string_view rule, const std::vector<Match>& matches);

/// For a picture or an export, once all matches are applied: the ops that only folded ones read count as
/// folded too.
Stage withFeedersFolded(Stage stage);

} // namespace fusescope
