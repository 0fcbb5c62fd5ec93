// Brings ops together where the first of them is, for fusions whose results are needed before their last op.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// The nodes between the pattern's ops that must move ahead of it because it needs them, in order, or
/// why the ops cannot be brought together.
std::variant<std::vector<NodeId>, Refusal> hoistFor(const Context& context, const Matcher& matcher);

} // namespace fusescope
