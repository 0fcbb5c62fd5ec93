// Reads a norm that is written out as x * (statistic + eps)^-1/2 * weight + bias, however its parts are
// spelled.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct WrittenNorm {
    OpKind kind = OpKind::RmsNorm; ///< Or LayerNorm.
    Found found;                   ///< With the tensor "x", and perhaps "weight" and "bias".
    double eps = 0;
    double slack = 0; ///< As in Claim.
    Shape shape;      ///< The sizes of the last axes, which it runs over.
    /// Why it is near that op's formula, and yet not it.
    std::optional<Refusal> refusal;
};

/// The one that ends with `last`. A tensor that is centred first gives a LayerNorm, unless `kind` asks
/// otherwise.
std::optional<WrittenNorm> writtenNormAt(const Graph& graph, NodeId last, OpKind kind);

} // namespace fusescope
