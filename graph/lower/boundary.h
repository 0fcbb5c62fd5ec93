// The pass that makes a program meet its caller as the model did: on every call, and in what it returns.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string fitBoundary(Program& program, const Lowering& lowering);

} // namespace fusescope
