// The pass that gives each kernel to a back end, as one op or as several.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string chooseKernels(Program& program, const Lowering& lowering);

} // namespace fusescope
