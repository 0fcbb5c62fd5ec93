// Finds identical neighbours: stacked blocks, unrolled loops, banks of experts.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Ops by their position in Graph::ops(), from `begin` up to but not including `end`.
struct OpRange {
    std::size_t begin = 0;
    std::size_t end = 0;
};

/// `count` copies in a row of `period` siblings, starting with sibling number `first`.
struct Repeat {
    std::size_t first = 0;
    std::size_t period = 0;
    std::size_t count = 0;
    bool chained = false; ///< Each copy reads the one before; otherwise they are side by side.
};

/// Identical means the same layer classes, ops, arguments, shapes and wiring, compared in full.
/// Only parameters' names and values may differ.
class Repeats {
public:
    /// `marked` are ops, in order, that differ from any other that is not.
    explicit Repeats(const Graph& graph, std::span<const NodeId> marked = {});

    /// Where an op, or everything in a layer, lies among the ops.
    [[nodiscard]] OpRange rangeOf(NodeId id) const { return ranges_[id.index()]; }

    /// `siblings` are the ops, and the layers that hold ops, of one parent in order. Returns runs that
    /// do not overlap and are worth drawing once.
    [[nodiscard]] std::vector<Repeat> among(const std::vector<NodeId>& siblings) const;

private:
    void classify(std::span<const NodeId> marked);
    [[nodiscard]] Repeat measure(const std::vector<NodeId>& siblings, std::size_t first,
                                 std::size_t period) const;
    [[nodiscard]] bool wiredAlike(std::size_t start, std::size_t length, std::size_t copy,
                                  bool& chained) const;

    const Graph& graph_;
    std::vector<OpRange> ranges_;
    std::vector<std::uint32_t> classes_; ///< Equal for ops or layers that are identical but for wiring.
};

} // namespace fusescope
