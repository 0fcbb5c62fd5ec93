// The pass that moves arithmetic on constants into a program's setup, with whatever that needs.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string foldConstants(Program& program, const Lowering& lowering);

} // namespace fusescope
