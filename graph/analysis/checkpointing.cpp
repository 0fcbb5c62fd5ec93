#include "graph/analysis/checkpointing.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"

#include <algorithm>

namespace fusescope {
namespace {

using StorageBlock = TrainingMemory::Block;

/// Where one call of a layer is in the step, as positions among the ops.
struct Visit {
    std::size_t begin = std::numeric_limits<std::size_t>::max();
    std::size_t end = 0;
    std::size_t backwardBegin =
        std::numeric_limits<std::size_t>::max(); ///< When it first needs what it saved.
    std::size_t backwardEnd = 0;
    std::size_t recomputedEnd = 0; ///< Recomputing stops once the last tensor is saved.
    bool isCheckpointed = false;
};

class CheckpointPlanner {
public:
    CheckpointPlanner(const Graph& graph, const TrainingMemory& memory)
        : graph_(graph), memory_(memory), lastRead_(memory.blocks.size()), madeAt_(graph.ops().size()) {
        for (std::size_t index = 0; index < memory.blocks.size(); ++index) {
            if (memory.blocks[index].maker) {
                madeAt_[lastRead_[index] = memory.blocks[index].begin].push_back(index);
            }
        }
        for (std::size_t position = 0; position < graph.ops().size(); ++position) {
            survey(position);
        }
    }

    [[nodiscard]] std::vector<Checkpointing> advice() const {
        std::map<std::string, std::vector<NodeId>> classes;
        for (const auto& [layer, visit] : visits_) {
            std::vector<NodeId>& calls = classes[graph_.module(layer).type];
            const bool isNested = !calls.empty() && visit.begin < visits_.at(calls.back()).end;
            if (graph_.parent(layer) && !isNested && !visit.isCheckpointed && visit.end > visit.begin + 1 &&
                visit.recomputedEnd > visit.begin) {
                calls.push_back(layer);
            }
        }
        std::vector<Checkpointing> all;
        for (const auto& [type, calls] : classes) {
            if (Checkpointing each = calls.empty() ? Checkpointing() : simulate(type, calls);
                each.calls > 0 && each.peak < 0.99 * memory_.total[memory_.peak]) {
                all.push_back(std::move(each));
            }
        }
        std::ranges::stable_sort(all, {}, &Checkpointing::peak);
        return all;
    }

private:
    template <class Each>
    void forEachBlockRead(NodeId op, const Each& each) const {
        graph_.op(op).forEachOperand([&](NodeId tensor) {
            if (const std::size_t index = graph_.tensor(tensor).storage.index();
                index < memory_.blocks.size()) {
                each(index, memory_.blocks[index]);
            }
        });
    }

    /// FSDP gathers a layer's parameters again in the backward of its last op, which need not read them.
    [[nodiscard]] bool isWeightOf(NodeId op, std::size_t wanted) const {
        bool isRead = false;
        forEachBlockRead(op, [&](std::size_t index, const StorageBlock& block) {
            isRead = isRead || (index == wanted && block.use == Use::Parameter);
        });
        return isRead;
    }

    /// A recurrent layer or attention is many ops to autograd, which save what those before them computed.
    [[nodiscard]] bool savesInside(NodeId op) const {
        const FlopFormula formula = graph_.meaning(op).flops;
        return (formula == FlopFormula::Recurrent || formula == FlopFormula::Attention) &&
               std::ranges::any_of(madeAt_[graph_.positionOf(op)], [&](std::size_t index) {
                   return memory_.blocks[index].use == Use::Saved && memory_.blocks[index].saver == op;
               });
    }

    /// Attention that does not save its result is recomputed only as far as its weights.
    [[nodiscard]] bool skipsLastProduct(NodeId op) const {
        const NodeId result = graph_.op(op).firstResult;
        const std::size_t block = result ? graph_.tensor(result).storage.index() : memory_.blocks.size();
        return graph_.meaning(op).flops == FlopFormula::Attention && block < memory_.blocks.size() &&
               memory_.blocks[block].saver != op;
    }

    void survey(std::size_t position) {
        const NodeId id = graph_.ops()[position];
        const Op& op = graph_.op(id);
        std::size_t savedUpTo = 0;
        forEachBlockRead(id, [&](std::size_t index, const StorageBlock& block) {
            if (op.phase == Phase::Forward) {
                lastRead_[index] = position;
            } else if (op.forward && (block.use == Use::Saved || isWeightOf(op.forward, index))) {
                // An op saves its operands before it computes, and its results after.
                const bool isResult = block.tensor && (graph_.tensor(block.tensor).producer == op.forward ||
                                                       writes(graph_, op.forward));
                savedUpTo = std::max(savedUpTo, graph_.positionOf(op.forward) + (isResult ? 1 : 0));
            }
        });
        if (op.phase == Phase::Backward && op.forward && savesInside(op.forward)) {
            savedUpTo = graph_.positionOf(op.forward) + 1;
        }
        for (NodeId layer = graph_.parent(id); layer; layer = graph_.parent(layer)) {
            Visit& visit = visits_[layer];
            if (op.phase == Phase::Forward) {
                visit.begin = std::min(visit.begin, position);
                visit.end = position + 1;
            } else if (savedUpTo > 0) {
                visit.backwardBegin = std::min(visit.backwardBegin, position);
                visit.recomputedEnd = std::max(visit.recomputedEnd, savedUpTo);
            }
            visit.backwardEnd = position + 1;
            visit.isCheckpointed = visit.isCheckpointed || op.phase == Phase::Recompute;
        }
    }

    [[nodiscard]] Checkpointing simulate(const std::string& type, const std::vector<NodeId>& calls) const {
        Checkpointing result{type, calls.size()};
        Timeline change(memory_.total.size());
        std::map<std::size_t, std::size_t> keptUntil; // The calls' inputs.
        for (const NodeId layer : calls) {
            const Visit& visit = visits_.at(layer);
            for (std::size_t position = visit.begin; position < visit.end; ++position) {
                const Cost cost =
                    position < visit.recomputedEnd ? costOf(graph_, graph_.ops()[position]) : Cost();
                const bool stopsInside =
                    position + 1 == visit.recomputedEnd && skipsLastProduct(graph_.ops()[position]);
                result.flops += stopsInside ? cost.flops / 2 : cost.flops;
                result.hasUnknownFlops = result.hasUnknownFlops || cost.unknown > 0;
                forEachBlockRead(graph_.ops()[position], [&](std::size_t index, const StorageBlock& block) {
                    if (block.maker && block.begin < visit.begin) {
                        keptUntil[index] = std::max(keptUntil[index], visit.backwardEnd);
                    }
                });
            }
        }
        for (const auto& [index, until] : keptUntil) {
            change.add(memory_.blocks[index].end, until, static_cast<double>(memory_.blocks[index].bytes));
        }
        std::vector<std::pair<std::size_t, double>> spikes;
        spikes.reserve(calls.size());
        for (const NodeId layer : calls) {
            spikes.emplace_back(visits_.at(layer).backwardBegin, dropSaved(visits_.at(layer), change));
        }
        std::vector<double> after = change.totals();
        std::ranges::transform(after, memory_.total, after.begin(), std::plus());
        for (const auto& [position, bytes] : spikes) {
            after[position] += bytes;
        }
        result.peak = std::ranges::max(after);
        return result;
    }

    /// Returns how far recomputing rises above what it leaves.
    double dropSaved(const Visit& visit, Timeline& change) const {
        Timeline again(visit.end - visit.begin);
        double kept = 0;
        for (std::size_t position = visit.begin; position < visit.end; ++position) {
            for (const std::size_t index : madeAt_[position]) {
                const StorageBlock& block = memory_.blocks[index];
                const auto bytes = static_cast<double>(block.bytes);
                const bool isSavedHere =
                    block.use == Use::Saved && graph_.positionOf(block.saver) < visit.end;
                const bool leaves = lastRead_[index] >= visit.end || block.end > visit.backwardEnd;
                if (isSavedHere && !leaves) {
                    // A variable holds it until its function returns, which is no later than the layer does.
                    change.add(visit.end, visit.backwardBegin, -bytes);
                }
                again.add(position - visit.begin, isSavedHere ? visit.end : block.end - visit.begin,
                          position < visit.recomputedEnd || isSavedHere ? bytes : 0);
                kept += isSavedHere ? bytes : 0;
            }
        }
        double ofFirstOp = 0; // What the first backward op makes is not there yet.
        for (const std::size_t index : madeAt_[visit.backwardBegin]) {
            ofFirstOp += static_cast<double>(memory_.blocks[index].bytes);
        }
        return std::max(std::ranges::max(again.totals()) - kept - ofFirstOp, 0.0);
    }

    const Graph& graph_;
    const TrainingMemory& memory_;
    std::map<NodeId, Visit> visits_;
    std::vector<std::size_t> lastRead_;            ///< By block, the last forward op that reads it.
    std::vector<std::vector<std::size_t>> madeAt_; ///< By position.
};

} // namespace

std::vector<Checkpointing> checkpointingAdvice(const Graph& graph, const TrainingMemory& memory) {
    return graph.isTrainingStep() ? CheckpointPlanner(graph, memory).advice() : std::vector<Checkpointing>();
}

} // namespace fusescope
