// What the rules for layer norm and RMS norm share.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// `kind` is the op that the norm becomes.
std::optional<Match> matchNorm(const Context& context, NodeId last, OpKind kind);

} // namespace fusescope
