// What every rule does: walk back from an op to collect a pattern, and check what blocks any rule.
#pragma once

#include "graph/fusion/pattern.h"

namespace fusescope {

/// The first refusal among them, if any.
Verdict firstOf(std::initializer_list<Verdict> verdicts);

class Matcher {
public:
    /// The pattern starts as `last` alone.
    Matcher(const Context& context, NodeId last) : context_(context), graph_(context.graph), ops_{last} {}
    Matcher(const Context& context, const Found& found);

    /// The op that made `tensor`, looking through no-ops such as `to` and inactive dropout. No id
    /// if none did.
    [[nodiscard]] NodeId producer(NodeId tensor) const;
    /// Adds that op and the no-ops to the pattern, and returns it.
    NodeId take(NodeId tensor);

    /// Checks that the pattern can run as one op, where its last op is now.
    [[nodiscard]] Verdict obstacle() const;
    /// Checks that these arguments of `op` are absent, or the same in every pass.
    [[nodiscard]] Verdict requireConstant(NodeId op, std::initializer_list<std::string_view> arguments) const;
    /// Checks that no input-dependent number had left torch before these ops were given theirs.
    [[nodiscard]] Verdict requireFixedNumbers(const std::vector<NodeId>& ops) const;
    /// Checks that every tensor that the pattern reads, but `except`, has its result's dtype and device.
    [[nodiscard]] Verdict requireOneDtype(NodeId except = {}) const;

    [[nodiscard]] const TensorType& resultType() const;
    [[nodiscard]] Match refuse(Refusal refusal) const { return {ops_, std::move(refusal)}; }
    [[nodiscard]] Match accept(Rewrite rewrite) const { return {ops_, std::nullopt, std::move(rewrite)}; }

private:
    [[nodiscard]] bool has(NodeId op) const;
    [[nodiscard]] Verdict outsideWrite(NodeId op) const;
    [[nodiscard]] Verdict lostWrite(NodeId op) const;
    [[nodiscard]] Verdict outsideReader(NodeId op) const;

    const Context& context_;
    const Graph& graph_;
    std::vector<NodeId> ops_;
    std::vector<NodeId> kept_; ///< The tensors that a pattern captured, which the rewrite reads.
};

} // namespace fusescope
