// Sets of ops that belong together, whoever says so. An op may be in several.
#pragma once

#include "graph/core/ids.h"

#include <string>
#include <vector>

namespace fusescope {

struct Region {
    std::size_t id = 0; ///< By which its maker knows it.
    std::string label;
    std::size_t hue = 0; ///< Regions of one kind have the same.
    std::vector<RecordedId> ops;
    std::string blockedBy; ///< Why its ops cannot become one after all. Empty if they can.
    int level = 0;         ///< How many others it surrounds, one inside another.
};

struct Regions {
    std::string noun; ///< What to call one where they are counted: "fusion candidate".
    std::vector<Region> all;
};

} // namespace fusescope
