// One candidate's ops, and what they become, as two small pictures.
#pragma once

#include "graph/fusion/plan/plan.h"
#include "graph/layout/scene.h"

namespace fusescope {

/// A blocked one has only the first, which then includes the op in its way. One of very many ops has neither.
std::vector<Scene> beforeAndAfter(const std::shared_ptr<const Graph>& recording, const Fusions& fusions,
                                  std::size_t candidate);

} // namespace fusescope
