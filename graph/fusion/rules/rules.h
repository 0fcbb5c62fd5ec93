// The rules, one in each file of this folder.
#pragma once

#include "graph/fusion/rule.h"

namespace fusescope::rules {

Rule convAct();
Rule convBn();

} // namespace fusescope::rules
