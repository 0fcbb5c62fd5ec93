// Tells which layers would be drawn alike, so that only one of them need be laid out.
#pragma once

#include "graph/analysis/axes.h"
#include "graph/analysis/regions.h"
#include "graph/export/outline.h"

#include <set>
#include <unordered_map>

namespace fusescope {

class Structures {
public:
    Structures(const Graph& graph, const Outline& outline, const Axes& axes, std::span<const Region> regions);

    /// Equal for layers with the same names, ops, arguments, types, wiring and regions inside them.
    [[nodiscard]] std::size_t of(std::size_t layer) const;

private:
    [[nodiscard]] std::string textOfOp(NodeId op, std::size_t layer,
                                       std::unordered_map<NodeId, std::size_t>& outside) const;

    const Graph& graph_;
    const Outline& outline_;
    const Axes& axes_;
    std::unordered_map<NodeId, const Region*> regions_;
    std::set<NodeId> singular_; ///< Ops that carry a warning, and so are like no other.
};

} // namespace fusescope
