// Which tensors count as the model's parameters, and which ops read them.
#pragma once

#include "graph/core/graph.h"

#include <functional>
#include <unordered_map>

namespace fusescope {

/// A parameter gets another node whenever an optimizer changes it in place, or a library swaps in a stand-in.
/// Its first node counts for all.
class Parameters {
public:
    explicit Parameters(const Graph& graph);

    /// The node that counts for this tensor. No id if it is no parameter.
    [[nodiscard]] NodeId of(NodeId tensor) const;
    /// One node for each, in order.
    [[nodiscard]] const std::vector<NodeId>& all() const { return all_; }

    /// Visits each with the ops that read it, or a view of it, one parameter after another.
    void forEachRead(const std::function<void(NodeId parameter, NodeId op)>& visit) const;

private:
    void addLater(NodeId node, NodeId first);

    const Graph& graph_;
    std::vector<NodeId> all_;
    std::unordered_map<NodeId, NodeId> firsts_;     ///< By each later node of a parameter.
    std::unordered_multimap<NodeId, NodeId> later_; ///< The same, the other way round.
};

/// Whether the parameters that an op reads count for its layers. A backward op reads only some of its
/// layer's, and may fetch those of the next.
bool countsParameters(const Graph& graph, NodeId op);

} // namespace fusescope
