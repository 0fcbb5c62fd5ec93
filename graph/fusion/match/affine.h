// Arithmetic between a tensor and a constant, read as y * factor + shift.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct Affine {
    enum class Kind : std::uint8_t { Times, Over, Plus, Minus, From };

    Kind kind = Kind::Times; ///< `From` is the constant less y.
    NodeId operand;
    std::size_t operandAt = 0; ///< Among the op's arguments.
    Value constant;

    /// The factor and the shift, for one entry of the constant.
    [[nodiscard]] std::pair<double, double> with(double entry) const;
};

/// `isSource` says which ops y may come from, through views that keep its rows.
std::optional<Affine> asAffine(const Context& context, NodeId op, bool (*isSource)(const Graph&, NodeId));

/// Checks that the constant is the same in every pass.
std::optional<Refusal> requireFixed(const Graph& graph, const Matcher& matcher, const Affine& affine,
                                    NodeId op);

} // namespace fusescope
