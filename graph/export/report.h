// Recordings and fusions in words, for the terminal and the window alike.
#pragma once

#include "graph/fusion/plan.h"

namespace fusescope {

/// "69 ops, 68 layer calls, 11.7M parameters".
std::string overviewText(const Graph& graph);

/// A candidate's ops by their layers: "layer1.0: conv1, bn1".
std::string placeText(const Graph& graph, const Candidate& candidate);

/// A table by rule, then the blocked candidates with their reasons.
std::string fusionsText(const Graph& graph, const Fusions& fusions);

/// Why a pass is partial: the message, and the failing op with what it was given and where it is.
/// `sourceLine` is the text of that op's line, if the caller has it.
std::string failureText(const Graph& graph, const std::string& sourceLine = {});

} // namespace fusescope
