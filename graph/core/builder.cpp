#include "graph/core/builder.h"

#include <algorithm>
#include <fmt/format.h>
#include <unordered_map>
#include <unordered_set>

namespace fusescope {
namespace {

template <class IdType, class Item>
IdType push(std::vector<Item>& table, Item item) {
    table.push_back(std::move(item));
    return IdType(table.size() - 1);
}

} // namespace

GraphBuilder GraphBuilder::withTablesOf(const Graph& graph) {
    GraphBuilder builder;
    builder.graph_.modules_ = graph.modules_;
    builder.graph_.methods_ = graph.methods_;
    builder.graph_.sites_ = graph.sites_;
    builder.graph_.types_ = graph.types_;
    builder.graph_.schemas_ = graph.schemas_;
    return builder;
}

void GraphBuilder::reserve(const Counts& counts) {
    graph_.nodes_.reserve(counts.layers + counts.ops + counts.tensors);
    graph_.layers_.reserve(counts.layers);
    graph_.ops_.reserve(counts.ops);
    graph_.opIds_.reserve(counts.ops);
    graph_.tensors_.reserve(counts.tensors);
}

ModuleId GraphBuilder::add(Module module) {
    return push<ModuleId>(graph_.modules_, std::move(module));
}

MethodId GraphBuilder::addMethod(std::string name) {
    return push<MethodId>(graph_.methods_, std::move(name));
}

SchemaId GraphBuilder::add(Schema schema) {
    return push<SchemaId>(graph_.schemas_, std::make_shared<const Schema>(std::move(schema)));
}

SiteId GraphBuilder::add(Site site) {
    return push<SiteId>(graph_.sites_, std::move(site));
}

TypeId GraphBuilder::add(TensorType type) {
    for (const std::int64_t size : type.shape) {
        require(size >= raggedSize, "has a negative size");
    }
    return push<TypeId>(graph_.types_, std::move(type));
}

NodeId GraphBuilder::beginLayer(NodeId parent, const Layer& layer) {
    require(layer.module.index() < graph_.modules_.size(), "is a call of an unknown module");
    require(!layer.method || layer.method.index() < graph_.methods_.size(), "is a call of an unknown method");
    graph_.layers_.push_back(layer);
    return append(NodeKind::Layer, parent, graph_.layers_.size() - 1);
}

void GraphBuilder::endLayer(NodeId layer, std::uint64_t duration) {
    requireNode(layer, &Graph::isLayer, "layer to leave");
    graph_.layers_[graph_.nodes_[layer.index()].detail].time.duration = duration;
}

NodeId GraphBuilder::addTensor(NodeId parent, Tensor tensor) {
    require(tensor.origin != Origin::Result, "is a result without an op");
    tensor.producer = {};
    return appendTensor(parent, std::move(tensor));
}

NodeId GraphBuilder::beginOp(NodeId parent, Op op) {
    require(op.schema.index() < graph_.schemas_.size(), "has an unknown schema");
    require(!op.site || op.site.index() < graph_.sites_.size(), "has an unknown source line");
    require(op.arguments.size() == graph_.schemas_[op.schema.index()]->arguments.size(),
            "has another number of arguments than its schema");
    op.forEachOperand([&](NodeId operand) { requireNode(operand, &Graph::isTensor, "operand"); });
    if (op.forward) {
        requireNode(op.forward, &Graph::isOp, "forward op");
    }
    graph_.isTrainingStep_ = graph_.isTrainingStep_ || op.phase != Phase::Forward;
    op.outcome = Outcome::Unfinished;
    op.firstResult = {};
    op.resultCount = 0;
    op.isView = false;
    graph_.ops_.push_back(std::move(op));
    graph_.opIds_.push_back(append(NodeKind::Op, parent, graph_.ops_.size() - 1));
    return graph_.opIds_.back();
}

Op GraphBuilder::takeOp(Graph& spent, NodeId op) {
    return std::move(spent.ops_[spent.nodes_[op.index()].detail]);
}

void GraphBuilder::setFolded(Graph& rewritten, NodeId op) {
    rewritten.ops_[rewritten.nodes_[op.index()].detail].folded = true;
}

NodeId GraphBuilder::endOp(NodeId op, Outcome outcome, std::uint64_t duration, std::vector<Tensor> results) {
    requireNode(op, &Graph::isOp, "op to end");
    Op& ended = graph_.ops_[graph_.nodes_[op.index()].detail];
    require(ended.outcome == Outcome::Unfinished && ended.resultCount == 0, "ends an op twice");
    ended.outcome = outcome;
    ended.time.duration = duration;
    ended.firstResult = results.empty() ? NodeId() : NodeId(graph_.size());
    ended.resultCount = static_cast<std::uint32_t>(results.size());
    const NodeId operand = graph_.firstOperand(op);
    const StorageId viewed = operand ? graph_.tensor(operand).storage : StorageId();
    ended.isView =
        viewed && !results.empty() && std::ranges::none_of(ended.arguments, &Value::written) &&
        std::ranges::all_of(results, [&](const Tensor& result) { return result.storage == viewed; });
    for (Tensor& result : results) {
        result.origin = Origin::Result;
        result.producer = op;
        appendTensor(graph_.parent(op), std::move(result));
    }
    return ended.firstResult;
}

void GraphBuilder::addEdge(Edge edge) {
    require(edge.kind != EdgeKind::Data, "is given a data edge that no argument explains");
    require(edge.from < edge.to && edge.to.index() < graph_.size(),
            "follows an edge that does not run forward");
    require(!graph_.isLayer(edge.from) && !graph_.isLayer(edge.to), "follows an edge that ends at a layer");
    edges_.push_back(edge);
}

void GraphBuilder::setWroteNan(NodeId op) {
    requireNode(op, &Graph::isOp, "op that wrote a NaN");
    graph_.ops_[graph_.nodes_[op.index()].detail].wroteNan = true;
}

void GraphBuilder::setRedistributes(NodeId op) {
    requireNode(op, &Graph::isOp, "op that redistributes");
    graph_.ops_[graph_.nodes_[op.index()].detail].redistributes = true;
}

void GraphBuilder::setTangents(NodeId op) {
    requireNode(op, &Graph::isOp, "differentiated op");
    graph_.ops_[graph_.nodes_[op.index()].detail].hasTangents = true;
}

void GraphBuilder::setStandIn(NodeId tensor, std::string parameter, bool requiresGrad) {
    requireNode(tensor, &Graph::isTensor, "stand-in");
    Tensor& own = graph_.tensors_[graph_.nodes_[tensor.index()].detail];
    if (own.origin == Origin::Parameter || own.origin == Origin::Buffer || own.origin == Origin::Input) {
        return; // It shares its data with one of those, and counts as that.
    }
    own.standsIn = true;
    own.requiresGrad = requiresGrad;
    own.rename(std::move(parameter));
}

void GraphBuilder::setCausal(NodeId tensor, Causal form) {
    requireNode(tensor, &Graph::isTensor, "mask");
    graph_.tensors_[graph_.nodes_[tensor.index()].detail].causal = form;
}

void GraphBuilder::setValues(NodeId tensor, Numbers values) {
    requireNode(tensor, &Graph::isTensor, "constant");
    double count = 1;
    for (const std::int64_t size : graph_.type(tensor).shape) {
        count *= static_cast<double>(size);
    }
    require(!values.empty() && count == static_cast<double>(values.size()),
            "follows values that do not fill their tensor");
    graph_.tensors_[graph_.nodes_[tensor.index()].detail].extras.edit().values =
        std::make_shared<const Numbers>(std::move(values));
}

void GraphBuilder::setStatistics(NodeId tensor, const Statistics& statistics) {
    requireNode(tensor, &Graph::isTensor, "measured tensor");
    graph_.hasStatistics_ = true;
    graph_.tensors_[graph_.nodes_[tensor.index()].detail].extras.edit().statistics =
        std::make_shared<const Statistics>(statistics);
}

void GraphBuilder::setSketch(NodeId tensor, ValueSketch sketch) {
    requireNode(tensor, &Graph::isTensor, "sketched tensor");
    graph_.tensors_[graph_.nodes_[tensor.index()].detail].extras.edit().sketch =
        std::make_shared<const ValueSketch>(std::move(sketch));
}

void GraphBuilder::setDuration(NodeId node, std::uint64_t duration) {
    if (node.index() < graph_.size() && graph_.isOp(node)) {
        graph_.ops_[graph_.nodes_[node.index()].detail].time.duration = duration;
    } else {
        endLayer(node, duration);
    }
}

Graph GraphBuilder::finish() && {
    const PassInfo& pass = graph_.info_;
    for (const auto* terminals : {&pass.inputs, &pass.outputs}) {
        for (const Terminal& terminal : *terminals) {
            requireNode(terminal.tensor, &Graph::isTensor, "input or output");
        }
    }
    if (pass.failure && pass.failure->node) {
        require(pass.failure->node.index() < graph_.size(), "blames an unknown node");
    }
    thawTrained();
    placeTensors();
    countCalls();
    measureLayers();
    indexEdges();
    return std::move(graph_);
}

/// A parameter may be frozen when it is first read, and trained later, as in the two steps of a GAN.
void GraphBuilder::thawTrained() {
    std::unordered_set<std::string_view> trained;
    for (const Gradient& gradient : graph_.info_.gradients) {
        if (gradient.exists) {
            trained.insert(gradient.parameter);
        }
    }
    for (Tensor& tensor : graph_.tensors_ | std::views::take(trained.empty() ? 0 : graph_.tensors_.size())) {
        tensor.requiresGrad =
            tensor.requiresGrad ||
            ((tensor.origin == Origin::Parameter || tensor.standsIn) && trained.contains(tensor.name()));
    }
}

NodeId GraphBuilder::append(NodeKind kind, NodeId parent, std::size_t detail) {
    if (parent) {
        requireNode(parent, &Graph::isLayer, "parent");
    }
    const std::uint32_t depth = parent ? graph_.depth(parent) + 1 : 0;
    if (depth > maxDepth) {
        require(false, fmt::format("is nested in more than {} layers, which is the limit", maxDepth));
    }
    require(graph_.size() < EdgeEnd::mostNodes, "is one too many");
    return push<NodeId>(graph_.nodes_, {.kind = kind,
                                        .depth = static_cast<std::uint16_t>(depth),
                                        .parent = parent,
                                        .detail = static_cast<std::uint32_t>(detail)});
}

NodeId GraphBuilder::appendTensor(NodeId parent, Tensor tensor) {
    require(tensor.type.index() < graph_.types_.size(), "has an unknown type");
    require(!tensor.owner || tensor.owner.index() < graph_.modules_.size(), "has an unknown owner");
    const bool registered = tensor.origin == Origin::Parameter || tensor.origin == Origin::Buffer;
    graph_.hasStatistics_ = graph_.hasStatistics_ || tensor.statistics() != nullptr;
    graph_.tensors_.push_back(std::move(tensor));
    return append(registered ? NodeKind::Param : NodeKind::Tensor, parent, graph_.tensors_.size() - 1);
}

void GraphBuilder::require(bool condition, std::string_view problem) const {
    if (!condition) {
        throw InvalidGraph(fmt::format("node {} {}", graph_.size(), problem));
    }
}

void GraphBuilder::requireNode(NodeId id, bool (Graph::*isKind)(NodeId) const, std::string_view role) const {
    if (id.index() >= graph_.size() || !(graph_.*isKind)(id)) {
        require(false, fmt::format("refers to node {}, which cannot be its {}", id.index(), role));
    }
}

/// A parameter goes to its owner's first call, which may come after its first reader. Inputs and
/// outputs stand outside all layers.
void GraphBuilder::placeTensors() {
    const auto move = [&](NodeId id, NodeId parent) {
        graph_.nodes_[id.index()].parent = parent;
        graph_.nodes_[id.index()].depth = static_cast<std::uint16_t>(parent ? graph_.depth(parent) + 1 : 0);
    };
    std::vector<NodeId> firstCalls(graph_.modules_.size());
    for (const NodeId id : graph_.ids()) {
        if (graph_.isLayer(id) && !firstCalls[graph_.layer(id).module.index()]) {
            firstCalls[graph_.layer(id).module.index()] = id;
        }
    }
    for (const NodeId id : graph_.ids()) {
        if (graph_.kind(id) == NodeKind::Param && graph_.tensor(id).owner) {
            if (const NodeId call = firstCalls[graph_.tensor(id).owner.index()]) {
                move(id, call);
            }
        }
    }
    for (const auto* terminals : {&graph_.info_.inputs, &graph_.info_.outputs}) {
        for (const Terminal& terminal : *terminals) {
            Graph::Node& node = graph_.nodes_[terminal.tensor.index()];
            node.isOutput = node.isOutput || terminals == &graph_.info_.outputs;
            if (node.kind == NodeKind::Tensor) {
                move(terminal.tensor, {});
            }
            if (Tensor& tensor = graph_.tensors_[node.detail]; tensor.name().empty()) {
                tensor.rename(terminal.name);
            }
        }
    }
}

void GraphBuilder::countCalls() {
    std::vector<std::uint32_t> layerCalls(graph_.modules_.size());
    for (Layer& layer : graph_.layers_) {
        layer.call = keepsCalls_ ? layer.call : layerCalls[layer.module.index()]++;
    }
    // Overloads of one name count together. The last entry is for ops outside all layers.
    const std::vector<std::uint32_t> names = nameNumbers(graph_);
    std::vector<std::unordered_map<std::uint32_t, std::uint32_t>> opCalls(graph_.modules_.size() + 1);
    for (const NodeId id : graph_.opIds_) {
        const NodeId parent = graph_.parent(id);
        auto& counts = parent ? opCalls[graph_.layer(parent).module.index()] : opCalls.back();
        Op& op = graph_.ops_[graph_.numberOf(id)];
        op.call = counts[names[op.schema.index()]]++;
    }
}

void GraphBuilder::measureLayers() {
    graph_.extents_.resize(graph_.layers_.size());
    for (const NodeId id : graph_.ids() | std::views::reverse) {
        const OpRange own = graph_.rangeOf(id);
        if (const NodeId parent = graph_.parent(id); parent && own.size() > 0) {
            Graph::Extent& outer = graph_.extents_[graph_.numberOf(parent)];
            const auto begin = static_cast<std::uint32_t>(own.begin);
            outer.begin = outer.count == 0 ? begin : std::min(outer.begin, begin);
            outer.end = std::max(outer.end, static_cast<std::uint32_t>(own.end));
            outer.count += graph_.isOp(id) ? 1 : graph_.extents_[graph_.numberOf(id)].count;
        }
    }
}

/// Into a node come its data edges, in the order of its arguments, and then the others as they were added.
void GraphBuilder::indexEdges() {
    std::ranges::stable_sort(edges_, {}, &Edge::to);
    Buckets<EdgeEnd>& into = graph_.into_;
    into.reserve(graph_.size(), graph_.size() + (graph_.ops_.size() / 2) + edges_.size());
    auto added = edges_.begin();
    for (const NodeId id : graph_.ids()) {
        if (graph_.isOp(id)) {
            graph_.op(id).forEachOperand([&](NodeId operand) { into.add({operand, EdgeKind::Data}); });
        } else if (graph_.isTensor(id) && graph_.tensor(id).producer) {
            into.add({graph_.tensor(id).producer, EdgeKind::Data});
        }
        for (; added != edges_.end() && added->to == id; ++added) {
            into.add({added->from, added->kind});
        }
        into.close();
    }
    graph_.from_ = {graph_.size(), [&](const auto& put) {
                        for (const NodeId id : graph_.ids()) {
                            for (const EdgeEnd& end : into[id.index()]) {
                                put(end.other().index(), EdgeEnd(id, end.kind()));
                            }
                        }
                    }};
}

} // namespace fusescope
