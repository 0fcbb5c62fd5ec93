// Where regions fall in a view.
#pragma once

#include "graph/view/boxes.h"
#include "graph/view/overlay.h"

namespace fusescope {

/// Fills `view.marks`, and puts a frame around each region's boxes. The boxes get new ids.
void addMarks(View& view, const Overlay& overlay, const OpDigest& digest, const Twins& twins);

} // namespace fusescope
