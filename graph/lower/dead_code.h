// The pass that removes the calls that reach no output and change nothing.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string removeDeadCode(Program& program, const Lowering& lowering);

} // namespace fusescope
