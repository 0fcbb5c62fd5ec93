// The rules, one in each file of this folder.
#pragma once

#include "graph/fusion/rule.h"

namespace fusescope::rules {

Rule addNorm();
Rule affineFold();
Rule attention();
Rule convAct();
Rule convAddAct();
Rule convBn();
Rule fakeQuantize();
Rule gelu();
Rule layerNorm();
Rule linearAct();
Rule linearBn();
Rule matmulAdd();
Rule padConv();
Rule pointwise();
Rule rmsNorm();
Rule rotary();
Rule siblingLinear();
Rule silu();
Rule swiglu();

/// It finds nothing by itself: the user picks the ops, and matchGroup checks them.
Rule group();
Match matchGroup(const Context& context, std::vector<NodeId> ops);

} // namespace fusescope::rules
