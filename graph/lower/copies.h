// Leaves out a copy that a rewrite made for later views, where those end in a copy anyway.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string removeCopies(Program& program, const Lowering& lowering);

} // namespace fusescope
