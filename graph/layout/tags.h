// Writes beside a wire what it carries, where its source does not say so or is far away.
#pragma once

#include "graph/layout/scene.h"

namespace fusescope {

constexpr Font tagFont{9};

/// Fills `scene.tags`. A wire with no room beside it gets none, and has its tooltip.
void addTags(Scene& scene);

} // namespace fusescope
