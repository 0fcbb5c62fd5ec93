// Reads attention that is written out: two products, and what lies between each and the softmax.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct WrittenAttention {
    /// An operand of a product. Permuted by `axes`, if it has any, it is as `matmul` would take it.
    struct Operand {
        NodeId tensor;
        Shape axes;
    };
    /// What is done to the scores, apart from views and casts.
    struct Step {
        enum class Kind : std::uint8_t { Scale, Add, Hide, Show, Floor };

        Kind kind = Kind::Scale;
        NodeId op;
        NodeId mask;       ///< The tensor that it adds, or that says what it hides or shows.
        double number = 0; ///< A factor, a fill or a floor. For a sum, what the mask is multiplied by.
    };

    NodeId softmax;
    NodeId last;
    Operand query;
    Operand keys;   ///< With the keys along its last axis.
    NodeId weights; ///< As the last op reads them, or before they are transposed for it.
    Operand values;
    Shape resultAxes; ///< Permuted by these, if any, what `matmul` would give is the last op's result.
    std::vector<Step> steps;
    std::vector<NodeId> ops;
    std::vector<NodeId> between; ///< What those make on the way, which may be in another dtype.
    /// Why no attention op computes it. Only `ops` then holds for sure.
    std::optional<Refusal> refusal;
};

/// Nothing unless a product leads to the softmax, and that to another. Linear layers right on both sides do
/// not count.
std::optional<WrittenAttention> writtenAttentionAt(const Context& context, NodeId softmax);

} // namespace fusescope
