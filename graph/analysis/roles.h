// Tells the ops of the main path from those that only serve it, and from those that serve nothing.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

enum class Role : std::uint8_t {
    Main,
    /// Within one call of the model, it reads nothing that comes from a weight or from a real-valued input.
    /// Masks and positions are made so.
    Side,
    /// It reaches no output, changes no state and tells Python nothing. A pass that failed has none.
    Unused,
};

/// By position in Graph::ops().
std::vector<Role> rolesOf(const Graph& graph);

/// Convolutions, matrix products and attention: the ops that an author would be sure to draw.
bool isHeavy(Category category);

} // namespace fusescope
