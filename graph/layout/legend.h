// Says what the colours, lines and marks of a picture mean.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

/// The full one also explains what a caption would in print: the count of copies, and the bar of a closed
/// layer.
enum class Legend : std::uint8_t { Brief, Full };

/// Draws the legend from `corner`, in lines no wider than `width`, and returns its height. Without
/// a surface it only measures. It also serves for the scene `beside`, if there is one.
double drawLegend(const Scene& scene, const Theme& theme, Surface* surface, Point corner, double width,
                  Legend detail = Legend::Brief, const Scene* beside = nullptr);

} // namespace fusescope
