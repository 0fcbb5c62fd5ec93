// The pass that moves arithmetic on constants into a program's setup, with whatever that needs.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string foldConstants(Program& program, const Lowering& lowering);

/// The same calls on the same values, with those of the setup run only just before they are needed. A program
/// that runs once then holds one folded weight at a time.
Program withSetupInline(Program program);

} // namespace fusescope
