// The pass that keeps images channels-last from one convolution to the next. On a CPU, a convolution
// otherwise reorders its input and its result each time. Any op that might depend on strides, and the caller,
// still get the strides that they had.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string keepChannelsLast(Program& program, const Lowering& lowering);

} // namespace fusescope
