// Gives attention to oneDNN, at the shapes where that runs it faster than torch.
#pragma once

#include "graph/lower/lowering.h"

namespace fusescope {

std::string prepareAttention(Program& program, const Lowering& lowering);

} // namespace fusescope
