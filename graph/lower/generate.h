// Makes each region one call, which a generated kernel runs.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string generateKernels(Program& program, const Lowering& lowering);

} // namespace fusescope
