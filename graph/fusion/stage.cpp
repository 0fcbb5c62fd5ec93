#include "graph/fusion/stage.h"

#include "graph/core/builder.h"
#include "graph/core/text.h"

#include <algorithm>
#include <unordered_map>

namespace fusescope {
namespace {

/// Copies a graph in order, with each match's steps in the place of its last op.
class Rewriter {
public:
    Rewriter(const Stage& stage, std::string_view rule, const std::vector<Match>& matches)
        : stage_(stage), graph_(*stage.graph), rule_(rule), builder_(GraphBuilder::withTablesOf(graph_)),
          moved_(graph_.size()), opsInside_(graph_.size()) {
        for (const Match& match : matches) {
            for (const NodeId op : match.ops) {
                matchOf_[op] = &match;
            }
        }
        for (const NodeId id : graph_.ids() | std::views::reverse) {
            if (graph_.isTensor(id) && graph_.tensor(id).storage) {
                storageCount_ = std::max(storageCount_, graph_.tensor(id).storage.index() + 1);
            }
            opsInside_[id.index()] += graph_.isOp(id) && !graph_.op(id).folded ? 1U : 0U;
            if (graph_.parent(id)) {
                opsInside_[graph_.parent(id).index()] += opsInside_[id.index()];
            }
        }
    }

    Stage run() && {
        for (const NodeId id : graph_.ids()) {
            copy(id);
        }
        for (const Edge& edge : graph_.edges()) {
            if (edge.kind != EdgeKind::Data && moved(edge.from) != moved(edge.to)) {
                builder_.addEdge({moved(edge.from), moved(edge.to), edge.kind});
            }
        }
        PassInfo& info = builder_.info() = graph_.info();
        for (auto* terminals : {&info.inputs, &info.outputs}) {
            for (Terminal& terminal : *terminals) {
                terminal.tensor = moved(terminal.tensor);
            }
        }
        if (info.failure) {
            info.failure->node = moved(info.failure->node);
        }
        std::vector<NodeId> recorded(builder_.partial().size());
        for (const NodeId id : graph_.ids()) {
            if (moved(id) && !matchOf_.contains(id)) {
                recorded[moved(id).index()] = stage_.recorded[id.index()];
            }
        }
        return {std::make_shared<const Graph>(std::move(builder_).finish()), std::move(recorded)};
    }

private:
    [[nodiscard]] NodeId moved(NodeId id) const { return id ? moved_[id.index()] : id; }

    [[nodiscard]] Tensor relocated(NodeId id) const {
        Tensor tensor = graph_.tensor(id);
        if (const auto fresh = newStorage_.find(tensor.storage); fresh != newStorage_.end()) {
            tensor.storage = fresh->second;
        }
        return tensor;
    }

    void copy(NodeId id) {
        if (graph_.isLayer(id)) {
            moved_[id.index()] = builder_.beginLayer(moved(graph_.parent(id)), graph_.layer(id));
        } else if (!graph_.isOp(id)) {
            copyTensor(id);
        } else if (const auto match = matchOf_.find(id); match == matchOf_.end()) {
            Op op = graph_.op(id);
            redirect(op.arguments, {});
            moved_[id.index()] = builder_.beginOp(moved(graph_.parent(id)), std::move(op));
            if (graph_.op(id).resultCount == 0) {
                end(id);
            }
        } else if (id == match->second->ops.back()) {
            emit(*match->second);
        }
    }

    /// An op ends where its results are, which is after anything that ran inside it.
    void copyTensor(NodeId id) {
        const NodeId producer = graph_.tensor(id).producer;
        if (!producer) {
            moved_[id.index()] = builder_.addTensor(moved(graph_.parent(id)), relocated(id));
        } else if (id == graph_.op(producer).firstResult && !matchOf_.contains(producer)) {
            end(producer);
        }
    }

    void end(NodeId id) {
        const std::vector<NodeId> results = graph_.results(id);
        std::vector<Tensor> tensors(results.size());
        std::ranges::transform(results, tensors.begin(), [&](NodeId result) { return relocated(result); });
        const NodeId first =
            builder_.endOp(moved(id), graph_.op(id).outcome, graph_.op(id).time.duration, std::move(tensors));
        for (std::size_t i = 0; i < results.size(); ++i) {
            moved_[results[i].index()] = NodeId(first.index() + i);
        }
    }

    void redirect(std::vector<Value>& values, const std::vector<NodeId>& stepResults) const {
        for (Value& value : values) {
            if (const NodeId tensor = value.tensor()) {
                value.data = tensor.index() < graph_.size() ? moved(tensor)
                                                            : stepResults.at(tensor.index() - graph_.size());
            } else if (auto* items = std::get_if<Value::List>(&value.data)) {
                redirect(*items, stepResults);
            }
        }
    }

    void emit(const Match& match) {
        const NodeId layer = moved(homeOf(match));
        const NodeId oldResult = graph_.op(match.ops.back()).firstResult;
        const Op& first = graph_.op(match.ops.front());
        // The last op may have worked in place, but the fused op's result has memory of its own.
        if (const StorageId storage = graph_.tensor(oldResult).storage) {
            newStorage_[storage] = StorageId(storageCount_++);
        }
        std::vector<NodeId> results;
        NodeId main;
        for (const Rewrite::Step& step : match.rewrite.steps()) {
            const bool isLast = &step == &match.rewrite.steps().back();
            Op op{.schema = schemaId(step.schema),
                  .site = first.site,
                  .arguments = step.arguments,
                  .time = {first.time.start},
                  .folded = step.folded,
                  .fusion = &step == &match.rewrite.main() ? fusionOf(match) : nullptr};
            redirect(op.arguments, results);
            const NodeId last = builder_.beginOp(layer, std::move(op));
            main = &step == &match.rewrite.main() ? last : main;
            Tensor result = isLast ? relocated(oldResult) : Tensor{.type = builder_.add(step.result)};
            results.push_back(builder_.endOp(last, Outcome::Returned, 0, {std::move(result)}));
        }
        for (const NodeId op : match.ops) {
            moved_[op.index()] = main;
        }
        moved_[oldResult.index()] = results.back();
    }

    /// The last op's layer or, if the match empties that, the nearest around it that holds more.
    [[nodiscard]] NodeId homeOf(const Match& match) const {
        NodeId layer = graph_.parent(match.ops.back());
        for (; layer && graph_.parent(layer); layer = graph_.parent(layer)) {
            const auto inside = static_cast<std::size_t>(std::ranges::count_if(
                match.ops, [&](NodeId op) { return commonLayer(graph_, op, layer) == layer; }));
            if (inside == match.ops.size() || inside < opsInside_[layer.index()]) {
                break;
            }
        }
        return layer;
    }

    [[nodiscard]] std::shared_ptr<const Fusion> fusionOf(const Match& match) const {
        Fusion fusion;
        for (const NodeId op : match.ops) {
            if (const auto& earlier = graph_.op(op).fusion) {
                fusion.rules.insert(fusion.rules.end(), earlier->rules.begin(), earlier->rules.end());
                fusion.parts.insert(fusion.parts.end(), earlier->parts.begin(), earlier->parts.end());
                continue;
            }
            const NodeId layer = graph_.parent(op);
            const bool alone = layer && opsInside_[layer.index()] == 1;
            fusion.parts.push_back({stage_.recorded[op.index()], std::string(shortName(graph_.name(op))),
                                    alone ? graph_.name(layer) : std::string()});
        }
        fusion.rules.emplace_back(rule_);
        std::ranges::sort(fusion.parts, {}, &Fusion::Part::op);
        return std::make_shared<const Fusion>(std::move(fusion));
    }

    SchemaId schemaId(const Schema& schema) {
        SchemaId& id = schemas_[schema.name + "." + schema.overload + "," + join(schema.arguments, ",")];
        if (!id) {
            id = builder_.add(schema);
        }
        return id;
    }

    const Stage& stage_;
    const Graph& graph_;
    std::string_view rule_;
    GraphBuilder builder_;
    std::vector<NodeId> moved_;
    std::vector<std::size_t> opsInside_;
    std::unordered_map<NodeId, const Match*> matchOf_;
    std::unordered_map<std::string, SchemaId> schemas_;
    std::unordered_map<StorageId, StorageId> newStorage_;
    std::size_t storageCount_ = 0;
};

} // namespace

Stage Stage::of(std::shared_ptr<const Graph> recording) {
    std::vector<NodeId> ids(recording->size());
    std::ranges::copy(recording->ids(), ids.begin());
    return {std::move(recording), std::move(ids)};
}

std::vector<NodeId> Stage::recordedOps(std::span<const NodeId> ops) const {
    std::vector<NodeId> result;
    for (const NodeId op : ops) {
        if (const auto& fusion = graph->op(op).fusion) {
            std::ranges::transform(fusion->parts, std::back_inserter(result), &Fusion::Part::op);
        } else if (recorded[op.index()]) {
            result.push_back(recorded[op.index()]);
        }
    }
    std::ranges::sort(result);
    return result;
}

Stage applyMatches(const Stage& stage, std::string_view rule, const std::vector<Match>& matches) {
    return Rewriter(stage, rule, matches).run();
}

} // namespace fusescope
