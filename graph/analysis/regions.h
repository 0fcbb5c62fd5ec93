// Sets of ops that belong together, whoever says so.
#pragma once

#include "graph/core/buckets.h"
#include "graph/core/ids.h"

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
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

/// All that a picture could draw as a region, whether or not they overlap. A recording may have millions, so
/// they are packed, and one is put into words only when it is drawn.
struct RegionPool {
    struct Entry {
        std::uint32_t number = 0; ///< Its id, counted from `firstId`.
        std::uint32_t label = 0;
        RegionState usual = RegionState::Proposed;
        bool isEstimate = false;
    };
    /// An entry that is drawn.
    struct Pick {
        std::uint32_t entry = 0;
        RegionState state = RegionState::Proposed;
    };

    static RegionPool of(std::vector<Region> regions);

    /// Equal for equal labels.
    std::uint32_t numberOf(const std::string& label);
    void add(std::size_t id, std::uint32_t label, RegionState usual, bool isEstimate,
             std::span<const RecordedId> own);
    /// Every entry, in its usual state.
    [[nodiscard]] std::vector<Pick> all() const;
    [[nodiscard]] std::size_t idOf(std::size_t entry) const { return firstId + entries[entry].number; }

    std::size_t firstId = 0;
    std::vector<Entry> entries;
    Buckets<RecordedId> ops; ///< By entry.
    std::unordered_map<std::string, std::uint32_t> labels;
    std::function<Region(Pick)> describe; ///< Without its ops.
};

} // namespace fusescope
