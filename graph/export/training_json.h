// A training step as JSON: its phases, its memory, its gradients, and how to make it fit.
#pragma once

#include "graph/export/json_parts.h"

namespace fusescope {

/// Adds `phases`, `gradients`, and what `memory` has beyond a forward pass's.
void addTraining(json::Json& root, const Graph& graph, const Findings& findings,
                 std::optional<double> room = {});

void addLayerTraining(json::Json& row, const Graph& graph, const Findings& findings, NodeId layer);
/// Bytes by their use, while the op at a position runs.
json::Json usesAt(const TrainingMemory& memory, std::size_t position);

} // namespace fusescope
