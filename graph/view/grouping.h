// Puts frames around sets of boxes, so that the layout keeps each together and all else out of it.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

/// The sets are of leaves, and share none. One gets several frames if its boxes have different parents, or if
/// a path might leave it and come back, which no layout could draw. Returns the frames of each set. The boxes
/// get new ids.
std::vector<std::vector<BoxId>> frameTogether(View& view, const std::vector<std::vector<BoxId>>& sets);

} // namespace fusescope
