#include "graph/analysis/phases.h"

#include "graph/analysis/aliases.h"
#include "graph/core/builder.h"

#include <algorithm>
#include <unordered_map>

namespace fusescope {
namespace {

class Projector {
public:
    Projector(const Graph& graph, Phases phases)
        : graph_(graph), phases_(phases), builder_(GraphBuilder::withTablesOf(graph)), moved_(graph.size()) {}

    Projection run() && {
        builder_.keepCalls();
        for (const NodeId id : graph_.ids()) {
            if (graph_.isOp(id) && isKept(id)) {
                copyOp(id);
            } else if (graph_.isLayer(id) && phases_ != Phases::Backward) {
                note(id, builder_.beginLayer(moved(graph_.parent(id)), graph_.layer(id)));
            } else if (graph_.kind(id) == NodeKind::Param) {
                founders_.try_emplace(graph_.tensor(id).storage, id);
            }
        }
        copyInfo();
        for (const Edge& edge : graph_.edges()) {
            if (edge.kind != EdgeKind::Data && moved(edge.to) && moved(edge.from) < moved(edge.to) &&
                !isBrought(edge.to)) {
                builder_.addEdge({moved(edge.from), moved(edge.to), edge.kind});
            }
        }
        recorded_.resize(builder_.partial().size());
        return {std::move(builder_).finish(), std::move(recorded_)};
    }

private:
    [[nodiscard]] NodeId moved(NodeId id) const { return id ? moved_[id.index()] : id; }

    /// A view of a weight that another phase saved is a constant in this one.
    [[nodiscard]] bool isBrought(NodeId id) const {
        return graph_.isTensor(id) && graph_.tensor(id).origin == Origin::Alias &&
               builder_.partial().tensor(moved(id)).origin == Origin::Held;
    }

    [[nodiscard]] bool isKept(NodeId op) const {
        return phases_ == Phases::Both ||
               (graph_.op(op).phase == Phase::Forward) == (phases_ == Phases::Forward);
    }

    void standsFor(NodeId made, NodeId original) {
        recorded_.resize(std::max(recorded_.size(), made.index() + 1));
        recorded_[made.index()] = RecordedId(original);
    }

    NodeId note(NodeId original, NodeId made) {
        standsFor(made, original);
        return moved_[original.index()] = made;
    }

    void copyOp(NodeId id) {
        Op op = graph_.op(id);
        const NodeId layer = homeOf(id);
        renumberTensors(op.arguments, [&](NodeId tensor) { return bring(tensor, layer); });
        op.forward = moved(op.forward);
        std::vector<Tensor> results;
        for (const NodeId result : graph_.results(id)) {
            results.push_back(graph_.tensor(result));
        }
        const NodeId first =
            builder_.endOp(note(id, builder_.beginOp(layer, std::move(op))), graph_.op(id).outcome,
                           graph_.op(id).time.duration, std::move(results));
        for (std::size_t slot = 0; const NodeId result : graph_.results(id)) {
            note(result, NodeId(first.index() + slot++));
        }
    }

    /// A parameter that an optimizer's step has written is still that parameter.
    NodeId bring(NodeId id, NodeId layer) {
        if (moved(id)) {
            return moved(id);
        }
        Tensor tensor = graph_.tensor(id);
        if (const auto founder = founders_.find(tensor.storage);
            tensor.storage && founder != founders_.end()) {
            if (founder->second != id && graph_.tensor(founder->second).type == tensor.type) {
                return moved_[id.index()] = bring(founder->second, layer);
            }
            const Shape& strides = graph_.type(id).strides;
            const bool isTransposed =
                strides.size() == 2 && strides[0] != strides[1] &&
                std::ranges::equal(graph_.type(id).shape | std::views::reverse,
                                   graph_.type(founder->second).shape) &&
                std::ranges::equal(strides | std::views::reverse, graph_.type(founder->second).strides);
            tensor.rename(tensor.name().empty() ? graph_.name(founder->second) + (isTransposed ? ".T" : "")
                                                : tensor.name());
        }
        const bool isFromAnotherPhase =
            tensor.producer || (phases_ == Phases::Backward && tensor.origin != Origin::Held);
        if (isFromAnotherPhase && graph_.kind(id) != NodeKind::Param) {
            tensor.origin = Origin::Held;
            if (tensor.name().empty()) {
                tensor.rename(phases_ == Phases::Backward ? "saved" : "gradient");
            }
        }
        if (lastPhase_ == Phase::Optimizer && (tensor.name().empty() || tensor.name() == "saved")) {
            tensor.rename("state");
        }
        return note(id, builder_.addTensor(layer, std::move(tensor)));
    }

    NodeId homeOf(NodeId op) {
        const Phase phase = graph_.op(op).phase;
        const bool goesOn = std::exchange(lastPhase_, phase) == phase;
        if (phase == Phase::Forward) {
            open_.clear();
            return moved(graph_.parent(op));
        }
        if (phase == Phase::Backward) {
            return mirrorOf(graph_.parent(op));
        }
        if (!goesOn) {
            const NodeId around = phase == Phase::Recompute ? layerAroundRun(op) : NodeId();
            const std::string path = around && !graph_.name(around).empty() ? graph_.name(around) + "." : "";
            const Module module = phase == Phase::Recompute ? Module{path + "recomputed", "checkpoint"}
                                                            : Module{"optimizer", "step"};
            Layer& layer = madeUp_[module.path];
            layer.module = layer.module ? layer.module : builder_.add(module);
            layer.training = true;
            madeUpLayer_ = builder_.beginLayer(mirrorOf(around), layer);
            ++layer.call;
        }
        return madeUpLayer_;
    }

    /// The layer that holds this op, and those of its phase right after it.
    [[nodiscard]] NodeId layerAroundRun(NodeId first) const {
        NodeId around = graph_.parent(first);
        for (const NodeId op : graph_.ops() | std::views::drop(graph_.positionOf(first))) {
            if (graph_.op(op).phase != graph_.op(first).phase) {
                break;
            }
            around = commonLayer(graph_, around, op);
        }
        return around;
    }

    /// Mirrors have modules of their own, so that no parameter is placed in one.
    NodeId mirrorOf(NodeId original) {
        const std::size_t depth = original ? graph_.depth(original) + 1 : 0;
        if (depth > open_.size() || (original && open_[depth - 1].first != original)) {
            const NodeId parent = mirrorOf(graph_.parent(original));
            Layer layer = graph_.layer(original);
            ModuleId& mirror = mirrors_[layer.module];
            const Module& module = graph_.module(original);
            layer.module = mirror =
                mirror ? mirror
                       : builder_.add(Module{module.path, module.type + (parent ? "" : ", backward")});
            layer.method = parent ? layer.method : MethodId();
            open_.emplace_back(original, builder_.beginLayer(parent, layer));
            standsFor(open_.back().second, original);
        }
        open_.resize(depth);
        return original ? open_.back().second : NodeId();
    }

    /// The tensor whose first gradient this op makes, if it does.
    [[nodiscard]] NodeId lossSeededBy(NodeId op) const {
        const NodeId loss =
            graph_.is(op, OpKind::OnesLike) && graph_.op(op).forward ? graph_.firstOperand(op) : NodeId();
        if (!loss || graph_.op(op).phase != Phase::Backward || elementCount(graph_.type(loss).shape) != 1) {
            return {};
        }
        NodeId maker = graph_.tensor(loss).producer;
        while (maker && maker != graph_.op(op).forward && isNoOp(graph_, maker)) {
            maker = graph_.tensor(graph_.firstOperand(maker)).producer;
        }
        // The backward ops of a custom Function belong to its first op, and not to the one that made the
        // loss.
        const Phase before = graph_.op(graph_.ops()[graph_.positionOf(op) - 1]).phase;
        const bool isFirst = before == Phase::Forward || before == Phase::Optimizer;
        return isFirst || maker == graph_.op(op).forward ? loss : NodeId();
    }

    void copyInfo() {
        const PassInfo& whole = graph_.info();
        PassInfo& info = builder_.info() = {.facts = whole.facts, .notes = whole.notes};
        for (const auto terminals : {&PassInfo::inputs, &PassInfo::outputs}) {
            for (const Terminal& terminal :
                 phases_ == Phases::Backward ? std::vector<Terminal>() : whole.*terminals) {
                (info.*terminals).push_back({bring(terminal.tensor, {}), terminal.name});
            }
        }
        const bool returnsLoss = std::ranges::count(whole.outputs, "loss", &Terminal::name) > 0;
        for (const NodeId op : phases_ == Phases::Forward ? graph_.ops() : std::vector<NodeId>()) {
            if (const NodeId loss = lossSeededBy(op);
                moved(loss) && std::ranges::count(info.outputs, moved(loss), &Terminal::tensor) == 0) {
                info.outputs.push_back({moved(loss), returnsLoss ? "final loss" : "loss"});
            }
        }
        if (whole.failure) {
            const NodeId node = whole.failure->node;
            const bool isLeftOut = node && graph_.isOp(node) && !moved(node);
            info.failure = {whole.failure->message, moved(isLeftOut ? graph_.op(node).forward : node),
                            whole.failure->isCutOff};
        }
    }

    const Graph& graph_;
    Phases phases_;
    GraphBuilder builder_;
    std::vector<NodeId> moved_;
    std::vector<RecordedId> recorded_;
    std::unordered_map<StorageId, NodeId> founders_;
    std::unordered_map<ModuleId, ModuleId> mirrors_;
    std::unordered_map<std::string, Layer> madeUp_; ///< The next call of each.
    std::vector<std::pair<NodeId, NodeId>> open_;   ///< Layers with their mirrors, the outermost first.
    Phase lastPhase_ = Phase::Forward;
    NodeId madeUpLayer_;
};

} // namespace

Projection projectionOf(const Graph& recording, Phases phases) {
    return Projector(recording, phases).run();
}

} // namespace fusescope
