// Assembles a Graph node by node, refusing any reference that would make it invalid.
#pragma once

#include "graph/core/graph.h"

#include <stdexcept>

namespace fusescope {

/// A node or table entry refers to something that does not exist, or is of the wrong kind.
class InvalidGraph : public std::logic_error {
public:
    using std::logic_error::logic_error;
};

/// Nodes may only refer to earlier ones, which rules out cycles. So every Graph is valid, whether it
/// came from a file or from a rewrite.
class GraphBuilder {
public:
    static constexpr std::uint32_t maxDepth = 2000;

    GraphBuilder() = default;
    /// Starts with the modules, schemas, sites and types of `graph`, under the same ids.
    static GraphBuilder withTablesOf(const Graph& graph);

    /// Layers keep the `call` that they are given, where they would be counted anew. So a call has one number
    /// in the recording and in a graph that leaves others out, or has them in another order.
    void keepCalls() { keepsCalls_ = true; }

    struct Counts {
        std::size_t layers = 0;
        std::size_t ops = 0;
        std::size_t tensors = 0;
    };
    /// Growing the tables by doubling would take up to three times their size.
    void reserve(const Counts& counts);

    ModuleId add(Module module);
    MethodId addMethod(std::string name);
    SchemaId add(Schema schema);
    SiteId add(Site site);
    TypeId add(TensorType type);

    NodeId beginLayer(NodeId parent, const Layer& layer);
    void endLayer(NodeId layer, std::uint64_t duration);
    /// A tensor that no op made. `parent` is the layer that first read it.
    NodeId addTensor(NodeId parent, Tensor tensor);
    NodeId beginOp(NodeId parent, Op op);
    /// Saves copying an op out of a graph that is about to be destroyed. That loses the op's arguments and
    /// fusion.
    static Op takeOp(Graph& spent, NodeId op);
    static void setFolded(Graph& rewritten, NodeId op);
    /// Returns the id of the first result.
    NodeId endOp(NodeId op, Outcome outcome, std::uint64_t duration, std::vector<Tensor> results);
    /// Data edges follow from arguments and results; this adds the other kinds.
    void addEdge(Edge edge);
    void setTangents(NodeId op);
    void setWroteNan(NodeId op);
    void setRedistributes(NodeId op);
    void setStandIn(NodeId tensor, std::string parameter, bool requiresGrad);
    void setCausal(NodeId tensor, Causal form);
    void setValues(NodeId tensor, Numbers values);
    void setStatistics(NodeId tensor, const Statistics& statistics);
    void setSketch(NodeId tensor, ValueSketch sketch);
    /// Replaces the time that an op or a layer took.
    void setDuration(NodeId node, std::uint64_t duration);

    /// The tensors that it names are checked by finish().
    PassInfo& info() { return graph_.info_; }
    /// The nodes so far. Its edges are not there yet.
    [[nodiscard]] const Graph& partial() const { return graph_; }
    [[nodiscard]] const std::vector<Edge>& addedEdges() const { return edges_; }

    Graph finish() &&;

private:
    NodeId append(NodeKind kind, NodeId parent, std::size_t detail);
    NodeId appendTensor(NodeId parent, Tensor tensor);
    void require(bool condition, std::string_view problem) const;
    void requireNode(NodeId id, bool (Graph::*isKind)(NodeId) const, std::string_view role) const;
    void thawTrained();
    void placeTensors();
    void countCalls();
    void measureLayers();
    void indexEdges();

    Graph graph_;
    std::vector<Edge> edges_;
    bool keepsCalls_ = false;
};

/// Puts `renumber(id)` in the place of each tensor among the values.
template <class Renumber>
void renumberTensors(std::vector<Value>& values, const Renumber& renumber) {
    for (Value& value : values) {
        if (const NodeId tensor = value.tensor()) {
            value.data = renumber(tensor);
        } else if (auto* items = std::get_if<Indirect<Value::List>>(&value.data)) {
            renumberTensors(items->edit(), renumber);
        }
    }
}

} // namespace fusescope
