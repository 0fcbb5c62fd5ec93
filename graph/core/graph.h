// A recorded or rewritten forward pass.
#pragma once

#include "graph/core/buckets.h"
#include "graph/core/nodes.h"
#include "graph/ops/op.h"

#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>

namespace fusescope {

struct Compilation;

/// What a recording says about the pass as a whole.
struct PassInfo {
    std::map<std::string, std::string> facts; ///< "model", "torch" and the like.
    std::vector<std::string> notes;           ///< What the graph does not show, in sentences.
    std::vector<Terminal> inputs;
    std::vector<Terminal> outputs;
    std::optional<Failure> failure;
    std::vector<Gradient> gradients;
    // These two may be null. They speak of the recording's nodes, so a graph that is made from it has
    // neither.
    std::shared_ptr<const Compilation> compilation;
    std::shared_ptr<const Lifetimes> lifetimes;
};

/// Ops by their position in Graph::ops(), from `begin` up to but not including `end`.
struct OpRange {
    std::size_t begin = 0;
    std::size_t end = 0;

    [[nodiscard]] std::size_t size() const { return end - begin; }
};

/// `count` nodes in a row, from the one with the index `first`.
inline auto nodeRun(std::size_t first, std::size_t count) {
    return std::views::iota(static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(first + count)) |
           std::views::transform([](std::uint32_t index) { return NodeId(index); });
}
using NodeRun = decltype(nodeRun(0, 0));

/// Immutable; GraphBuilder makes one. Every edge runs from a lower id to a higher one, so ids are
/// a topological order and most analyses are a single sweep.
class Graph {
public:
    [[nodiscard]] std::size_t size() const { return nodes_.size(); }
    [[nodiscard]] NodeRun ids() const { return nodeRun(0, size()); }
    [[nodiscard]] const std::vector<NodeId>& ops() const { return opIds_; }
    [[nodiscard]] std::span<const NodeId> ops(OpRange range) const {
        return std::span(opIds_).subspan(range.begin, range.size());
    }
    [[nodiscard]] std::size_t layerCount() const { return layers_.size(); }
    /// How many layers, ops or tensors come before this one. For an op, that is its position in ops().
    [[nodiscard]] std::size_t numberOf(NodeId id) const { return nodes_[id.index()].detail; }
    /// From the first op in a layer to its last, or an op itself. Empty for a layer without ops, or a tensor.
    [[nodiscard]] OpRange rangeOf(NodeId id) const {
        const std::size_t number = numberOf(id);
        return isOp(id)      ? OpRange{number, number + 1}
               : isLayer(id) ? OpRange{extents_[number].begin, extents_[number].end}
                             : OpRange();
    }
    /// Likewise for one or more siblings in a row.
    [[nodiscard]] OpRange rangeOf(std::span<const NodeId> siblings) const {
        return {rangeOf(siblings.front()).begin, rangeOf(siblings.back()).end};
    }
    /// False if another thread's ops lie among those of this layer.
    [[nodiscard]] bool ranAlone(NodeId id) const {
        return !isLayer(id) || extents_[numberOf(id)].count == rangeOf(id).size();
    }

    [[nodiscard]] NodeKind kind(NodeId id) const { return nodes_[id.index()].kind; }
    [[nodiscard]] bool isLayer(NodeId id) const { return kind(id) == NodeKind::Layer; }
    [[nodiscard]] bool isOp(NodeId id) const { return kind(id) == NodeKind::Op; }
    /// True for parameters too.
    [[nodiscard]] bool isTensor(NodeId id) const { return !isLayer(id) && !isOp(id); }
    [[nodiscard]] NodeId parent(NodeId id) const { return nodes_[id.index()].parent; }
    [[nodiscard]] std::uint32_t depth(NodeId id) const { return nodes_[id.index()].depth; }
    /// A layer's path, an op's schema name, or a tensor's name, which may be empty.
    [[nodiscard]] const std::string& name(NodeId id) const;

    [[nodiscard]] const Layer& layer(NodeId id) const { return layers_[nodes_[id.index()].detail]; }
    [[nodiscard]] const Op& op(NodeId id) const { return ops_[nodes_[id.index()].detail]; }
    [[nodiscard]] const Tensor& tensor(NodeId id) const { return tensors_[nodes_[id.index()].detail]; }

    [[nodiscard]] const Module& module(NodeId layerId) const {
        return modules_[layer(layerId).module.index()];
    }
    /// Such as "generate". Empty unless the layer is a call of another method than `forward`.
    [[nodiscard]] std::string_view method(NodeId layerId) const {
        const MethodId id = layer(layerId).method;
        return id ? methods_[id.index()] : std::string_view();
    }
    [[nodiscard]] const Schema& schema(NodeId opId) const { return *sharedSchema(opId); }
    [[nodiscard]] const std::shared_ptr<const Schema>& sharedSchema(NodeId opId) const {
        return schemas_[op(opId).schema.index()];
    }
    [[nodiscard]] const OpMeaning& meaning(NodeId opId) const { return schema(opId).meaning; }
    /// False for no id.
    [[nodiscard]] bool is(NodeId opId, OpKind kind) const { return opId && meaning(opId).kind == kind; }
    [[nodiscard]] const TensorType& type(NodeId tensorId) const {
        return types_[tensor(tensorId).type.index()];
    }
    /// Null when no line outside torch called the op.
    [[nodiscard]] const Site* site(NodeId opId) const;

    /// The argument that the schema calls `name`; None if there is no such argument.
    [[nodiscard]] const Value& argument(NodeId opId, std::string_view name) const;
    /// The op's first argument if that is a tensor, or no id.
    [[nodiscard]] NodeId firstOperand(NodeId opId) const { return operandAt(opId, 0); }
    /// Likewise for any position, such as one of its Roles, whether or not it has that many arguments.
    [[nodiscard]] NodeId operandAt(NodeId opId, std::size_t position) const {
        const std::vector<Value>& arguments = op(opId).arguments;
        return position < arguments.size() ? arguments[position].tensor() : NodeId();
    }
    [[nodiscard]] NodeRun results(NodeId opId) const {
        return nodeRun(op(opId).firstResult.index(), op(opId).resultCount);
    }

    [[nodiscard]] Edges edgesInto(NodeId id) const { return {id, into_[id.index()]}; }
    [[nodiscard]] Edges edgesFrom(NodeId id) const { return {id, from_[id.index()]}; }
    /// In the order of their targets.
    [[nodiscard]] auto edges() const {
        return ids() | std::views::transform([this](NodeId id) { return edgesInto(id); }) | std::views::join;
    }
    [[nodiscard]] bool isOutput(NodeId id) const { return nodes_[id.index()].isOutput; }

    [[nodiscard]] const std::vector<Module>& modules() const { return modules_; }
    [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }
    [[nodiscard]] std::size_t schemaCount() const { return schemas_.size(); }
    [[nodiscard]] const Schema& schema(SchemaId id) const { return *schemas_[id.index()]; }
    [[nodiscard]] std::size_t typeCount() const { return types_.size(); }
    [[nodiscard]] const TensorType& type(TypeId id) const { return types_[id.index()]; }
    [[nodiscard]] const PassInfo& info() const { return info_; }
    /// Whether any of its tensors has statistics.
    [[nodiscard]] bool hasStatistics() const { return hasStatistics_; }
    /// Whether it has ops that are not forward ones.
    [[nodiscard]] bool isTrainingStep() const { return isTrainingStep_; }
    /// Where an op is in ops(). For another node, how many ops come before it.
    [[nodiscard]] std::size_t positionOf(NodeId id) const;
    /// The fact called `key`, or an empty string.
    [[nodiscard]] std::string fact(const std::string& key) const;

private:
    friend class GraphBuilder;

    struct Node {
        NodeKind kind = NodeKind::Op;
        bool isOutput = false;
        std::uint16_t depth = 0;
        NodeId parent;
        std::uint32_t detail = 0; ///< Index into the array of its kind.
    };
    /// The positions of a layer's ops, and how many it has.
    struct Extent {
        std::uint32_t begin = 0;
        std::uint32_t end = 0;
        std::uint32_t count = 0;
    };

    std::vector<Node> nodes_;
    std::vector<Layer> layers_;
    std::vector<Extent> extents_;
    std::vector<Op> ops_;
    std::vector<Tensor> tensors_;
    std::vector<NodeId> opIds_;

    std::vector<Module> modules_;
    std::vector<std::string> methods_;
    std::vector<std::shared_ptr<const Schema>> schemas_;

    std::vector<Site> sites_;
    std::vector<TensorType> types_;

    Buckets<EdgeEnd> into_;
    Buckets<EdgeEnd> from_;
    PassInfo info_;
    bool isTrainingStep_ = false;
    bool hasStatistics_ = false;
};

/// The modules that never ran, and hold none that did.
std::vector<const Module*> unusedModules(const Graph& graph);

/// By schema, a number that the overloads of one name share.
std::vector<std::uint32_t> nameNumbers(const Graph& graph);

/// The op's operands, each once, in order of first use.
std::vector<NodeId> distinctOperands(const Graph& graph, NodeId op);

/// Whether `op` is `to` or `type_as`. False for no id.
inline bool isCast(const Graph& graph, NodeId op) {
    return (graph.is(op, OpKind::To) || graph.is(op, OpKind::TypeAs)) && graph.firstOperand(op);
}

/// Whether checkpointing broke this op off, having got from it the last tensor that it needed. That is no
/// failure.
inline bool stopsEarly(const Graph& graph, NodeId op) {
    return graph.op(op).phase == Phase::Recompute && graph.op(op).outcome == Outcome::Threw;
}

/// The innermost layer call that holds both nodes, or no id. A layer holds itself.
NodeId commonLayer(const Graph& graph, NodeId a, NodeId b);

} // namespace fusescope
