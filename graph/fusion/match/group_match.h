// Checks whether any ops that the user picks can run in order as one.
#pragma once

#include "graph/fusion/match/rule.h"

namespace fusescope {

Match matchGroup(const Context& context, std::vector<NodeId> ops);

} // namespace fusescope
