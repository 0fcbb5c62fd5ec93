// `fuse --compile`: our fusions beside Inductor's.
#pragma once

#include "graph/analysis/compiled.h"
#include "graph/fusion/plan/proof.h"

namespace fusescope {

/// What a user of torch.compile can gain: the plan's candidates that Inductor misses, with their edits, and
/// the breaks.
std::string missesText(const Compiled& compiled, const Fusions& fusions, const Plan& plan,
                       const Proof* proof);

/// The whole model four ways, and the slowest kernels. Empty if the proof timed nothing.
std::string contestText(const Compiled& compiled, const Proof& proof);

} // namespace fusescope
