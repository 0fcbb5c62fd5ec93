// What lies at a point of a scene, or in an area.
#pragma once

#include "graph/layout/scene.h"

namespace fusescope {

/// The innermost box at a point; no id on the bare canvas.
BoxId boxAt(const Scene& scene, Point point);
/// The first `most` of a frame's children that touch an area.
std::vector<BoxId> childrenIn(const Scene& scene, BoxId frame, const Rect& area, std::size_t most);
/// The view's link that passes nearest to a point, within `reach`.
std::optional<std::size_t> linkNear(const Scene& scene, Point point, double reach);

} // namespace fusescope
