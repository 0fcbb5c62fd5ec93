// A training step as graphs in which each layer's ops follow one another, as pictures and rules need them.
#pragma once

#include "graph/core/graph.h"

#include <array>

namespace fusescope {

enum class Phases : std::uint8_t { Forward, Backward, Both };
constexpr auto phasesNames = std::to_array<std::string_view>({"forward", "backward", "both"});

struct Projection {
    Graph graph;
    std::vector<RecordedId> recorded; ///< By node. No id for a layer that the model does not have.
};

/// Backward ops get layers of their own, which mirror those of their forward ops. What is recomputed, and the
/// optimizer, get a layer each. A tensor whose op is left out comes from outside.
Projection projectionOf(const Graph& recording, Phases phases);

} // namespace fusescope
