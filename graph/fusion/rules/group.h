// Checks the ops that a user picked.
#pragma once

#include "graph/fusion/match/rule.h"

namespace fusescope::rules::group {

Match matchGroup(const Context& context, std::vector<NodeId> ops);

} // namespace fusescope::rules::group
