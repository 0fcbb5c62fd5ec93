// Has an op write its result over an operand that nothing needs afterwards.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string writeInPlace(Program& program, const Lowering& lowering);

} // namespace fusescope
