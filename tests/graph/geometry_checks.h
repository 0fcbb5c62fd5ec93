// What must hold of every picture.
#pragma once

#include "graph/layout/scene.h"

namespace fusescope::testing {

/// A sentence for each fault: boxes that overlap or stick out, a wire through a box or a title, a wire
/// that does not join the boxes of its link, text that does not fit.
std::vector<std::string> faultsOf(const Scene& scene);

} // namespace fusescope::testing
