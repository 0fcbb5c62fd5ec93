// Layers' names at a size that can be read, over a picture that is zoomed too far out for its own text.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

/// `surface` is in pixels, from the corner of the viewport. It draws nothing at a scale that can be read.
void drawSignposts(const Scene& scene, const Theme& theme, Surface& surface, const Viewport& viewport);

} // namespace fusescope
