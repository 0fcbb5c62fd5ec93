// What the rules for layer norm and RMS norm share.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct WrittenNorm {
    /// Captures "x" and "eps", and may capture "weight", "bias" and the "exponent" of a square.
    Pattern pattern;
    OpKind op; ///< What it becomes.
    /// Refuses a formula that is near the op's, but not it. May be null.
    std::optional<Refusal> (*checkFormula)(const Graph& graph, const Found& found) = nullptr;
};

std::optional<Match> matchNorm(const Context& context, const WrittenNorm& norm, NodeId last);

} // namespace fusescope
