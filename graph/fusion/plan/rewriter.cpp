#include "graph/fusion/plan/rewriter.h"

#include "graph/core/builder.h"
#include "graph/core/node_maps.h"
#include "graph/core/text.h"
#include "graph/fusion/match/feeders.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace fusescope {
namespace {

using Step = Rewrite::Step;

/// Of the settings of a composite's ops, and of which reads which.
std::uint32_t digestOf(const Graph& graph, const std::vector<NodeId>& ops) {
    std::size_t digest = 0;
    const auto add = [&](std::size_t part) { digest = (digest * 1'000'003) + part; };
    for (const NodeId id : ops) {
        const Op& op = graph.op(id);
        add(op.fusion ? op.fusion->digest : 0);
        // Other whole numbers are mostly sizes and positions, which may differ between repeats.
        const bool computes = graph.meaning(id).has(Trait::Pointwise) && graph.firstOperand(id) &&
                              isFloating(graph.type(graph.firstOperand(id)));
        for (const Value& argument : op.arguments) {
            if (const NodeId tensor = argument.tensor()) {
                const auto [maker, after] = std::ranges::equal_range(ops, graph.tensor(tensor).producer);
                add(maker != after ? static_cast<std::size_t>(after - ops.begin()) : 0);
            } else if (const auto* text = argument.as<std::string>()) {
                add(std::hash<std::string>()(*text));
            } else if (computes || argument.as<double>() != nullptr) {
                add(std::hash<std::optional<double>>()(argument.number()));
            }
        }
    }
    return static_cast<std::uint32_t>(digest ^ (digest >> 32U));
}

/// Copies a graph in order, with each match's steps at its anchor.
class Rewriter {
public:
    Rewriter(const Stage& stage, std::string_view rule, const std::vector<Match>& matches, Graph* spent)
        : stage_(stage), graph_(*stage.graph), spent_(spent), rule_(rule), matches_(matches),
          builder_(GraphBuilder::withTablesOf(graph_)), moved_(graph_.size()), opsInside_(graph_),
          matchOf_(graph_) {
        GraphBuilder::Counts counts{graph_.layerCount(), graph_.ops().size(),
                                    graph_.size() - graph_.layerCount() - graph_.ops().size()};
        builder_.keepCalls();
        for (std::uint32_t number = 0; const Match& match : matches) {
            ++number;
            for (const NodeId op : match.ops) {
                matchOf_[op] = number;
                --counts.ops;
                counts.tensors -= graph_.op(op).resultCount;
            }
            for (const Step& step : match.rewrite.steps()) {
                ++counts.ops;
                counts.tensors += step.results.size();
            }
            restrided_.insert(match.rewrite.restrided().begin(), match.rewrite.restrided().end());
        }
        builder_.reserve(counts);
        std::vector<bool> known(
            graph_.typeCount()); // Equal types must keep one id, which is how a no-op is told.
        for (const NodeId id : graph_.ids() | std::views::reverse) {
            if (graph_.isTensor(id)) {
                const Tensor& tensor = graph_.tensor(id);
                if (!known[tensor.type.index()]) {
                    known[tensor.type.index()] = true;
                    idOf(graph_.type(id)) = tensor.type;
                }
                storageCount_ = std::max(storageCount_, tensor.storage ? tensor.storage.index() + 1 : 0);
            } else if (const NodeId parent = graph_.parent(id)) {
                opsInside_[parent] += graph_.isLayer(id) ? opsInside_[id] : graph_.op(id).folded ? 0U : 1U;
            }
        }
    }

    Stage run() && {
        for (const NodeId id : graph_.ids()) {
            copy(id);
        }
        for (const Edge& edge : graph_.edges()) {
            // An edge from an intermediate that is gone led to an op of the same match.
            if (edge.kind != EdgeKind::Data && moved(edge.from) && moved(edge.from) != target(edge.to)) {
                builder_.addEdge({moved(edge.from), target(edge.to), edge.kind});
            }
        }
        PassInfo& info = builder_.info() = graph_.info();
        info.compilation.reset();
        info.lifetimes.reset();
        for (auto* terminals : {&info.inputs, &info.outputs}) {
            for (Terminal& terminal : *terminals) {
                terminal.tensor = moved(terminal.tensor);
            }
        }
        if (info.failure) {
            info.failure->node = moved(info.failure->node);
        }
        std::vector<RecordedId> recorded(builder_.partial().size());
        Stage next{.madeBy = std::move(madeBy_),
                   .matchCount = stage_.matchCount + matches_.size(),
                   .times = stage_.times,
                   .bodies = stage_.bodies};
        next.madeBy.resize(builder_.partial().ops().size());
        for (const NodeId id : graph_.ids()) {
            if (moved(id) && (!graph_.isOp(id) || matchOf(id) == nullptr)) {
                recorded[moved(id).index()] = stage_.recorded[id];
                if (graph_.isOp(id)) {
                    next.madeBy[builder_.partial().positionOf(moved(id))] = stage_.makerOf(id);
                }
            }
        }
        next.recorded = Renumbering(std::move(recorded));
        auto graph = std::make_shared<Graph>(std::move(builder_).finish());
        next.rewritten = graph.get();
        next.graph = std::move(graph);
        return next;
    }

private:
    [[nodiscard]] NodeId moved(NodeId id) const { return id ? moved_[id.index()] : id; }
    [[nodiscard]] const Match* matchOf(NodeId op) const {
        return matchOf_[op] > 0 ? &matches_[matchOf_[op] - 1] : nullptr;
    }
    /// Where an edge into this node now ends. For an intermediate that is gone, at what swallowed it.
    [[nodiscard]] NodeId target(NodeId id) const {
        return moved(id) ? moved(id) : moved(graph_.tensor(id).producer);
    }

    /// A node that moves ahead may do so before its layer began.
    NodeId layerFor(NodeId layer) {
        if (layer && !moved(layer)) {
            moved_[layer.index()] = builder_.beginLayer(layerFor(graph_.parent(layer)), graph_.layer(layer));
        }
        return moved(layer);
    }

    Tensor relocated(NodeId id) {
        Tensor tensor = graph_.tensor(id);
        if (const auto fresh = newStorage_.find(tensor.storage); fresh != newStorage_.end()) {
            tensor.storage = fresh->second;
        }
        if (const auto strides = restrided_.find(id); strides != restrided_.end()) {
            TensorType type = graph_.type(id);
            type.strides = strides->second;
            tensor.type = typeId(type);
        }
        return tensor;
    }

    void copy(NodeId id) {
        if (moved(id)) {
            return;
        }
        if (graph_.isLayer(id)) {
            layerFor(id);
        } else if (!graph_.isOp(id)) {
            copyTensor(id);
        } else if (const Match* match = matchOf(id); match == nullptr) {
            Op op = spent_ != nullptr ? GraphBuilder::takeOp(*spent_, id) : Op(graph_.op(id));
            renumberTensors(op.arguments, [&](NodeId tensor) { return moved(tensor); });
            moved_[id.index()] = builder_.beginOp(layerFor(graph_.parent(id)), std::move(op));
            if (graph_.op(id).resultCount == 0) {
                end(id);
            }
        } else if (id == match->anchor()) {
            for (const NodeId ahead : match->hoisted.value_or(std::vector<NodeId>())) {
                copy(ahead);
            }
            emit(*match);
        }
    }

    /// An op ends where its results are, which is after anything that ran inside it.
    void copyTensor(NodeId id) {
        const NodeId producer = graph_.tensor(id).producer;
        if (!producer) { // A parameter's layer may come later, and the builder puts it back there.
            const bool isParam = graph_.kind(id) == NodeKind::Param;
            const NodeId layer = isParam ? moved(graph_.parent(id)) : layerFor(graph_.parent(id));
            moved_[id.index()] = builder_.addTensor(layer, relocated(id));
        } else if (matchOf(producer) == nullptr) {
            end(producer);
        }
    }

    void end(NodeId id) {
        const NodeRun results = graph_.results(id);
        std::vector<Tensor> tensors(results.size());
        std::ranges::transform(results, tensors.begin(), [&](NodeId result) { return relocated(result); });
        const NodeId first =
            builder_.endOp(moved(id), graph_.op(id).outcome, graph_.op(id).time.duration, std::move(tensors));
        for (std::size_t i = 0; i < results.size(); ++i) {
            moved_[results.front().index() + i] = NodeId(first.index() + i);
        }
    }

    void emit(const Match& match) {
        const NodeId layer = layerFor(homeOf(match));
        const Step& main = match.rewrite.main();
        std::vector<NodeId> made; // By the steps' own ids.
        const auto renumbered = [&](NodeId tensor) {
            return tensor.index() < graph_.size() ? moved(tensor) : made.at(tensor.index() - graph_.size());
        };
        NodeId mainOp;
        for (const Step& step : match.rewrite.steps()) {
            if (step.kind == Step::Kind::Literal) {
                made.push_back(builder_.addTensor(layer, {.type = typeId(step.results.front()),
                                                          .origin = Origin::Held,
                                                          .extras = Tensor::Extras{.values = step.values}}));
                continue;
            }
            Op op = opFor(match, step);
            renumberTensors(op.arguments, renumbered);
            const std::uint64_t duration = op.time.duration;
            const NodeId id = builder_.beginOp(layer, std::move(op));
            mainOp = &step == &main ? id : mainOp;
            const NodeId first = builder_.endOp(id, Outcome::Returned, duration, resultsOf(match, step, id));
            for (std::size_t i = 0; i < step.results.size(); ++i) {
                made.emplace_back(first.index() + i);
            }
            madeBy_.resize(builder_.partial().positionOf(id));
            madeBy_.emplace_back(stage_.matchCount + static_cast<std::size_t>(&match - matches_.data()));
        }
        for (const NodeId op : match.ops) {
            moved_[op.index()] = mainOp;
        }
        for (const auto& [old, fresh] : match.rewrite.replacements()) {
            moved_[old.index()] = renumbered(fresh);
        }
    }

    Op opFor(const Match& match, const Step& step) {
        const Op& first = graph_.op(step.standsFor ? step.standsFor : match.ops.front());
        Op op{.schema = schemaId(step.schema),
              .site = first.site,
              .arguments = step.arguments,
              .time = {first.time.start},
              .folded = step.kind == Step::Kind::Folded};
        if (&step == &match.rewrite.main()) {
            std::vector<NodeId> ops = match.ops;
            for (const Step& other : match.rewrite.steps()) {
                std::erase(ops, other.standsFor);
            }
            Fusion fusion = fusionOf(ops);
            setTime(op, fusion, ops, ops.size() == match.ops.size());
            ops = std::vector<NodeId>(); // A pointwise region may have millions.
            fusion.name = match.name;
            fusion.kernel = step.kernel;
            if (step.body) {
                for (const NodeId inner : match.ops) {
                    op.random = op.random || graph_.op(inner).random;
                    op.leak = std::max(op.leak, graph_.op(inner).leak);
                }
                fusion.digest = digestOf(graph_, match.ops);
                fusion.body = std::make_shared<const Body>(stage_.withRecordedOps(*step.body));
            }
            op.fusion = std::move(fusion);
        } else if (step.standsFor) {
            op.fusion = fusionOf({step.standsFor});
            op.time.duration = first.time.duration;
        }
        op.helper = !op.fusion && !op.folded;
        return op;
    }

    /// A measurement is of a whole match, so it serves only an op that stands for all of one.
    void setTime(Op& op, Fusion& fusion, const std::vector<NodeId>& parts, bool isWhole) const {
        for (const NodeId part : parts) {
            op.time.duration += graph_.op(part).time.duration;
        }
        if (stage_.times && isWhole) {
            const auto measured = stage_.times->find(stage_.recordedOps(parts));
            fusion.isTimed = measured != stage_.times->end();
            op.time.duration = fusion.isTimed ? measured->second : op.time.duration;
        }
    }

    /// A composite does to memory what its ops did. Any other result has memory of its own, even if
    /// the op that it replaces worked in place.
    std::vector<Tensor> resultsOf(const Match& match, const Step& step, NodeId op) {
        std::vector<Tensor> results;
        for (const TensorType& type : step.results) {
            const auto& replacements = match.rewrite.replacements();
            const auto replacement =
                step.body ? replacements.begin() + std::ssize(results)
                          : std::ranges::find(replacements, NodeId(step.firstResult.index() + results.size()),
                                              &Rewrite::Replacement::made);
            const bool replaces = replacement != replacements.end();
            Tensor result = replaces ? relocated(replacement->old) : Tensor();
            result.slot = static_cast<std::uint32_t>(results.size());
            if (!step.body) {
                const Graph& built = builder_.partial();
                result.type = typeId(type);
                result.storage = step.kind == Step::Kind::View ? built.tensor(built.firstOperand(op)).storage
                                                               : StorageId(storageCount_++);
                if (replaces && graph_.tensor(replacement->old).storage) {
                    newStorage_[graph_.tensor(replacement->old).storage] = result.storage;
                }
            }
            results.push_back(std::move(result));
        }
        return results;
    }

    /// The last op's layer or, if the match empties that, the nearest around it that holds more. For ops
    /// that move ahead, the layer that holds them all.
    [[nodiscard]] NodeId homeOf(const Match& match) const {
        NodeId layer = graph_.parent(match.ops.back());
        if (match.hoisted) {
            for (const NodeId op : match.ops) {
                layer = commonLayer(graph_, layer, op);
            }
        }
        const std::vector<NodeId> feeders = feedersOf(graph_, match.ops, match.rewrite);
        for (; layer && graph_.parent(layer); layer = graph_.parent(layer)) {
            const auto countOf = [&](const std::vector<NodeId>& ops) {
                return static_cast<std::size_t>(std::ranges::count_if(
                    ops, [&](NodeId op) { return commonLayer(graph_, op, layer) == layer; }));
            };
            const std::size_t inside = countOf(match.ops);
            if (inside == match.ops.size() || inside + countOf(feeders) < opsInside_[layer]) {
                break;
            }
        }
        return layer;
    }

    [[nodiscard]] Fusion fusionOf(const std::vector<NodeId>& ops) const {
        Fusion fusion;
        fusion.parts.reserve(ops.size());
        const auto credit = [&](std::string_view rule) {
            if (std::ranges::count(fusion.rules, rule) == 0) {
                fusion.rules.emplace_back(rule);
            }
        };
        for (const NodeId op : ops) {
            if (const auto& earlier = graph_.op(op).fusion) {
                std::ranges::for_each(earlier->rules, credit);
                for (Fusion::Part part : earlier->parts) {
                    part.function = graph_.meaning(op).category == Category::Activation
                                        ? graph_.meaning(op).kind
                                        : part.function;
                    fusion.parts.push_back(part);
                }
            } else if (const RecordedId recorded = stage_.recorded[op]) {
                const NodeId layer = graph_.parent(op);
                const bool alone = layer && opsInside_[layer] == 1 && !graph_.name(layer).empty();
                fusion.parts.push_back({recorded, graph_.meaning(op).kind, OpKind::Unlisted,
                                        graph_.op(op).schema,
                                        alone ? graph_.layer(layer).module : ModuleId()});
            }
        }
        credit(rule_);
        std::ranges::sort(fusion.parts, {}, &Fusion::Part::op);
        return fusion;
    }

    SchemaId schemaId(const Schema& schema) {
        SchemaId& id = schemas_[schema.name + "." + schema.overload + "," + join(schema.arguments, ",")];
        return id = id ? id : builder_.add(schema);
    }

    TypeId& idOf(const TensorType& type) {
        return types_[std::tuple(type.shape, type.strides, type.dtype, type.device, type.layout,
                                 type.stored)];
    }

    TypeId typeId(const TensorType& type) {
        TypeId& id = idOf(type);
        return id = id ? id : builder_.add(type);
    }

    const Stage& stage_;
    const Graph& graph_;
    Graph* spent_; ///< The same, if the ops that no match has may be taken out of it.
    std::string_view rule_;
    const std::vector<Match>& matches_;
    GraphBuilder builder_;
    std::vector<NodeId> moved_;
    ByLayer<std::uint32_t> opsInside_;
    ByOp<std::uint32_t> matchOf_; ///< Counted from 1.
    std::vector<MatchId> madeBy_;
    std::unordered_map<NodeId, Shape> restrided_;
    std::unordered_map<std::string, SchemaId> schemas_;
    std::map<std::tuple<Shape, Shape, std::string, std::string, std::string, std::optional<Stored>>, TypeId>
        types_;
    std::unordered_map<StorageId, StorageId> newStorage_;
    std::size_t storageCount_ = 0;
};

} // namespace

Stage withFeedersFolded(Stage stage) {
    if (Graph* graph = stage.rewritten) {
        const std::function<bool(NodeId)> isFolded = [&](NodeId reader) { return graph->op(reader).folded; };
        for (const NodeId op : graph->ops() | std::views::reverse) {
            if (onlyFeeds(*graph, op, isFolded)) {
                GraphBuilder::setFolded(*graph, op);
            }
        }
    }
    return stage;
}

Stage applyMatches(Stage stage, std::string_view rule, const std::vector<Match>& matches) {
    const Stage last = std::move(stage);
    const bool isSpent = last.graph.get() == last.rewritten && last.graph.use_count() == 1;
    return Rewriter(last, rule, matches, isSpent ? last.rewritten : nullptr).run();
}

} // namespace fusescope
