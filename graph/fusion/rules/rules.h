// The rules, one in each file of this folder.
#pragma once

#include "graph/fusion/rule.h"

namespace fusescope::rules {

Rule affineFold();
Rule attention();
Rule convAct();
Rule convBn();
Rule gelu();
Rule layerNorm();
Rule linearBn();
Rule padConv();
Rule rmsNorm();
Rule silu();

} // namespace fusescope::rules
