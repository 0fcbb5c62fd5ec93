// Sets of ops that belong together, whoever says so.
#pragma once

#include "graph/core/ids.h"

#include <string>
#include <vector>

namespace fusescope {

/// The first three are of our fusions, and the rest of what torch.compile did.
enum class RegionState : std::uint8_t { Proposed, Fused, Blocked, Generated, Library, Outside };

constexpr bool isCompilers(RegionState state) {
    return state >= RegionState::Generated;
}

/// No op is in two of the regions that are drawn together, and their ids lie close to each other.
struct Region {
    std::size_t id = 0; ///< By which its maker knows it.
    std::string label;
    std::vector<RecordedId> ops;
    RegionState state = RegionState::Proposed;
    bool isEstimate = false; ///< Nothing can run it as one.
    std::string note;        ///< A few words under the label.
    std::string story;       ///< What it is and why, in sentences.
    RecordedId obstacle;     ///< The op that blocks it, if one outside it does.
};

} // namespace fusescope
