// Tells of the options of an export that cannot do what was asked.
#pragma once

#include "graph/api/formats.h"
#include "graph/api/illustrator.h"

namespace fusescope {

void warnOfPicture(const Picture& picture, const Warn& warn);
void warnOfMissingHeat(const Graph& recording, ColourBy colourBy, const Warn& warn);
void warnOfWhatPagesLack(const ViewOptions& view, const Warn& warn);

} // namespace fusescope
