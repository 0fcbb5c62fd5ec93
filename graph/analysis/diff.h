// What changed between two recordings.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

enum class Change : std::uint8_t { None, Added, Removed, Changed };

std::string_view changeName(Change change);

/// The outputs of two passes, side by side. Those of one name go together, since a dict's order means
/// nothing, and the rest go by their order. One that is left over has no id beside it.
std::vector<std::pair<NodeId, NodeId>> outputPairs(const Graph& first, const Graph& second);

struct Diff {
    /// An op, or a layer with everything in it.
    struct Entry {
        Change change;
        NodeId before;
        NodeId after;
        std::string detail; ///< How a changed one differs.
    };
    struct Side {
        std::vector<NodeId> counterparts; ///< By op and layer, the other recording's.
        std::vector<Change> changes;      ///< By op.
    };

    /// Lines up each layer's children by their content, class and path, in that order of weight. So a
    /// layer put into a Sequential is one insertion, although it renames all those after it. Where both
    /// models have the same layers, paths weigh most.
    Diff(const Graph& first, const Graph& second);

    std::vector<Entry> entries; ///< In the order of the passes.
    Side before;
    Side after;
};

} // namespace fusescope
