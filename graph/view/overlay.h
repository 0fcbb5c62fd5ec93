// Regions to draw, with their ops found in the graph that is drawn. One serves for every view of that graph.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/core/graph.h"
#include "graph/core/renumbering.h"

namespace fusescope {

/// What it is made from must outlive it.
class Overlay {
public:
    Overlay(const Graph& graph, std::span<const Region> drawn, const Renumbering<NodeId>& shownAs);

    /// The positions of a region's ops in the graph, each once, from its last to its first.
    [[nodiscard]] std::span<const std::uint32_t> opsOf(std::size_t region) const {
        return std::span(positions_).subspan(starts_[region], starts_[region + 1] - starts_[region]);
    }

    std::span<const Region> regions;
    const Renumbering<NodeId>& shown; ///< By node of the recording, that of the graph.
    /// The ops of fused regions that are drawn unfused, so that an original folds as the fused graph beside
    /// it does. They are in order.
    std::vector<NodeId> ticked;
    std::size_t lowestId = std::numeric_limits<std::size_t>::max();

private:
    std::vector<std::uint32_t> positions_;
    std::vector<std::uint32_t> starts_{0};
};

} // namespace fusescope
