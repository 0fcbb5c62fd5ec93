// Regions to draw, with their ops found in the graph that is drawn. One serves for every view of that graph,
// and for every choice among its regions.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/core/graph.h"
#include "graph/core/renumbering.h"

namespace fusescope {

/// What it is made from must outlive it.
class Overlay {
public:
    /// It draws none of them until they are picked.
    Overlay(const Graph& graph, const RegionPool& regions, const Renumbering<NodeId>& shownAs);

    void pick(std::vector<RegionPool::Pick> drawn);
    [[nodiscard]] const std::vector<RegionPool::Pick>& picks() const { return picks_; }
    /// The positions of an entry's ops in the graph, each once, from its last to its first.
    [[nodiscard]] std::span<const std::uint32_t> opsOf(std::size_t entry) const { return positions_[entry]; }
    /// By position, a number for the label of the fused region that an op is in, or 0. It is empty if there
    /// is no such region. Copies that differ in this are not folded onto one another, so an original folds as
    /// the fused graph beside it does.
    [[nodiscard]] std::span<const std::uint32_t> ticks() const { return ticks_; }

    const RegionPool& pool;
    const Renumbering<NodeId>& shown; ///< By node of the recording, that of the graph.

private:
    std::size_t opCount_;
    Buckets<std::uint32_t> positions_;
    std::vector<RegionPool::Pick> picks_;
    std::vector<std::uint32_t> ticks_;
};

} // namespace fusescope
