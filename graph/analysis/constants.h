// Which values are the same in every pass.
#pragma once

#include "graph/analysis/aliases.h"

namespace fusescope {

/// A node is constant if no path leads to it from an input, from a random op, or from state that
/// the pass changes. Escape and write edges count as paths.
class Constants {
public:
    Constants(const Graph& graph, const Aliases& aliases);

    [[nodiscard]] bool isConstant(NodeId id) const { return !varies_[id.index()]; }
    [[nodiscard]] bool dependsOnInput(NodeId id) const { return fromInput_[id.index()]; }
    /// The op through which input-dependent data first left torch, if that was before `op`. The
    /// numbers that `op` was given may then differ from pass to pass, as in `x * y.item()`.
    [[nodiscard]] NodeId escapeBefore(NodeId op) const { return firstEscape_ < op ? firstEscape_ : NodeId(); }

private:
    std::vector<bool> varies_;
    std::vector<bool> fromInput_;
    NodeId firstEscape_;
};

/// The operand whose values decide the shape of the op's result, as for `nonzero` or a mask as an index. No
/// id for most ops.
NodeId shapeDecider(const Graph& graph, NodeId op);

} // namespace fusescope
