// How each op's result gets its axes from those of its operands.
#pragma once

#include "graph/analysis/axis_terms.h"
#include "graph/core/graph.h"

#include <functional>

namespace fusescope {

struct AxisFlow {
    const Graph& graph;
    AxisTerms& terms;
    std::function<AxisList(NodeId tensor)> axesOf;
    /// Hears of two differently named axes that the op lines up.
    std::function<void(NodeId op, Axis a, Axis b)> clashed;
    bool namesGrowth = false; ///< As Axes::Wanted::Growth says.
};

/// A list for each result, or for the first few. Where a list is missing, or an axis in it is no id,
/// the op has no rule.
std::vector<AxisList> axesAfter(const AxisFlow& flow, NodeId op);

} // namespace fusescope
