// Moves a residual sum, or an activation that no rule takes, into the back end's kernel before it.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string absorbEpilogues(Program& program, const Lowering& lowering);

} // namespace fusescope
