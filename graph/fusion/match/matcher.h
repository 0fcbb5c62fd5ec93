// What every rule does: walk back from an op to collect a pattern, and check what blocks any rule.
#pragma once

#include "graph/fusion/match/pattern.h"

namespace fusescope {

/// The first refusal among them, if any.
std::optional<Refusal> firstRefusal(std::initializer_list<std::optional<Refusal>> checks);

/// "the convolution's result".
std::string resultOf(const Graph& graph, NodeId op);

/// Says that `reader`, an op or a tensor on the same memory, needs the result of `op`.
Refusal readElsewhere(const Graph& graph, NodeId op, NodeId reader);

class Matcher {
public:
    /// The pattern starts as `last` alone.
    Matcher(const Context& context, NodeId last) : context_(context), graph_(context.graph), ops_{last} {}
    Matcher(const Context& context, std::vector<NodeId> ops);
    Matcher(const Context& context, const Found& found);

    /// The op that made `tensor`, looking through views as far as `through` allows. No id if none did.
    [[nodiscard]] NodeId producer(NodeId tensor, Through through = Through::NoOps) const;
    /// Adds that op and the views to the pattern, and returns it.
    NodeId take(NodeId tensor, Through through = Through::NoOps);
    [[nodiscard]] const std::vector<NodeId>& ops() const { return ops_; }
    [[nodiscard]] bool has(NodeId op) const;

    /// Checks that the pattern can run as one kernel, where its last op is now.
    [[nodiscard]] std::optional<Refusal> obstacle() const;
    /// What estimate() checks.
    [[nodiscard]] std::optional<Refusal> obstacleToComposite(bool (*keeps)(const Graph&, NodeId op)) const;
    /// Checks that nothing outside the pattern writes to what its ops read or make, between them.
    [[nodiscard]] std::optional<Refusal> crossedWrite() const;
    /// Checks that no op of the pattern made one of these, so that a rewrite can read them.
    [[nodiscard]] std::optional<Refusal> requireOutside(const std::vector<NodeId>& tensors) const;
    /// Checks that these arguments of `op` are absent, or the same in every pass.
    [[nodiscard]] std::optional<Refusal>
    requireConstant(NodeId op, std::initializer_list<std::string_view> arguments) const;
    /// Checks that the numbers given to these ops are the same in every pass.
    [[nodiscard]] std::optional<Refusal> requireFixedNumbers(const std::vector<NodeId>& ops) const;
    /// Checks that every tensor that the pattern reads, but `except`, has its result's dtype and device.
    [[nodiscard]] std::optional<Refusal> requireOneDtype(const std::vector<NodeId>& except = {}) const;

    [[nodiscard]] const TensorType& resultType() const;
    [[nodiscard]] Match refuse(Refusal refusal) const { return {ops_, std::move(refusal)}; }
    /// Works out the ops removed, and the traffic: each intermediate that goes was written once and read
    /// once. It refuses a rewrite that reads such an intermediate.
    [[nodiscard]] Match accept(Rewrite rewrite, Claim claim = {}) const;
    /// Makes the pattern one composite op, for which there is no kernel, or refuses. The results of the ops
    /// that `keeps` accepts may be read afterwards too.
    [[nodiscard]] Match estimate(OpKind kind, bool (*keeps)(const Graph&, NodeId op) = nullptr) const;
    /// Makes the pattern one composite op that returns whatever is needed outside it. Checks nothing.
    [[nodiscard]] Match compose(OpKind kind) const;

private:
    [[nodiscard]] std::optional<Refusal> unmovable() const;
    [[nodiscard]] std::optional<Refusal> lostWrite(NodeId op) const;
    /// Only readers up to `until` count.
    [[nodiscard]] std::optional<Refusal> outsideReader(NodeId op, NodeId until = {}) const;

    const Context& context_;
    const Graph& graph_;
    std::vector<NodeId> ops_;
    std::vector<NodeId> kept_; ///< The tensors that a pattern captured, which the rewrite reads.
};

} // namespace fusescope
