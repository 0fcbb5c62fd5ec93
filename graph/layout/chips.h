// Draws a region's tint and chip, and a layer's opener. States differ in line and sign, so they read without
// colour.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

/// The square at the start of a chip, which ticks it.
Rect signOf(Point chip);

/// `under` is the colour of the frame that it is in.
void drawTint(Surface& surface, const Theme& theme, const Region& region, const Rect& area, Colour under);
void drawChip(Surface& surface, const Theme& theme, const Region& region, const TextLayout& text,
              Point corner);

/// A graph break is a line across its frame, with the number that it has under the legend.
Stroke cutStroke(const Theme& theme);
void drawCutNumber(Surface& surface, const Theme& theme, Point centre, std::size_t index);

/// The round button that opens or closes a layer in the window.
Rect openerOf(const Rect& layer);
void drawOpener(Surface& surface, const Theme& theme, const Rect& button, bool isOpen);

} // namespace fusescope
