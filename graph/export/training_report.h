// A training step in words: its phases, its memory, its gradients, and how to make it fit.
#pragma once

#include "graph/analysis/findings.h"
#include "graph/export/notes.h"

namespace fusescope {

/// Empty for a pass without autograd. `room` is the memory to find the largest batch for, or else some usual
/// ones are.
Sections trainingSections(const Graph& graph, const Findings& findings, std::optional<double> room = {});
/// For an op or a layer.
Sections trainingNotesOn(const Graph& graph, const Findings& findings, NodeId node);

} // namespace fusescope
