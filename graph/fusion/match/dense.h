// A product with a matrix, whichever of its spellings was recorded.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// `linear`, `addmm` with a vector, or `matmul` with a matrix on the right.
struct Dense {
    NodeId op;
    NodeId input;
    NodeId weight;
    NodeId bias;
    bool outputsFirst = true; ///< The weight is [out, in], as `linear` has it.
    std::int64_t features = 0;
    std::string weightName; ///< In its schema.
    std::string biasName;   ///< Empty for `matmul`.
};

std::optional<Dense> asDense(const Graph& graph, NodeId op);

/// The weight as [out, in] or as [in, out]. A constant is turned once, and anything else by a view.
NodeId orientedWeight(const Context& context, Rewrite& rewrite, const Dense& dense, bool outputsFirst);

} // namespace fusescope
