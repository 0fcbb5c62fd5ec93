#include "recorder/capture/step_tracker.h"

#include <ATen/SequenceNumber.h>
#include <ATen/functorch/BatchedTensorImpl.h> // It does not compile after the old vmap's, which comes next.
#include <c10/util/hash.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <ranges>
#include <span>

namespace fusescope {

StepTracker::StepTracker(StorageTracker& storages, Gradients& gradients, bool undoes)
    : storages_(storages), gradients_(gradients), undoes_(undoes) {
    meetThread();
}

void StepTracker::meetThread() {
    if (auto& makers = makers_[at::RecordFunction::currentThreadId()]; makers.empty()) {
        makers.emplace_back(at::sequence_number::peek(), Tie());
    }
}

bool StepTracker::isOlder(std::uint64_t thread, std::uint64_t number) const {
    const auto makers = makers_.find(thread);
    const bool accumulates = number == UINT64_MAX;
    return !accumulates && (makers == makers_.end() || number < makers->second.front().first);
}

StepTracker::Scope*& StepTracker::scope() {
    thread_local Scope* innermost = nullptr;
    return innermost;
}

bool StepTracker::inBackward() {
    return scope() != nullptr || torch::autograd::get_current_graph_task_id() >= 0;
}

/// A custom Function takes its number before its ops run, and they take none. So it goes to the first of
/// them.
Tie StepTracker::tieOfNode(std::uint64_t thread, std::uint64_t number) const {
    const auto makers = makers_.find(thread);
    if (makers == makers_.end()) {
        return {};
    }
    const auto found =
        std::ranges::upper_bound(makers->second, number, {}, &std::pair<std::uint64_t, Tie>::first);
    return found != makers->second.end() ? found->second : Tie();
}

void StepTracker::enter(Scope& entered) {
    followsBackward_ = true;
    entered.hasGradients = c10::GradMode::is_enabled();
    if (backwardThread_->exchange(at::RecordFunction::currentThreadId()) == 0) {
        atEndOfBackward([thread = backwardThread_] { *thread = 0; });
    }
    const auto node = torch::autograd::get_current_node();
    if (const auto* accumulator = dynamic_cast<const torch::autograd::AccumulateGrad*>(node.get())) {
        if (const std::shared_ptr<Memory> memory = storages_.memoryFor(accumulator->variable)) {
            entered.tie = memory->tie;
            memory->isTieSpent = true;
        }
        // autograd.grad() takes the gradient at this node, and does not run it.
        if (const auto* plan = torch::autograd::get_current_graph_task_exec_info();
            plan != nullptr && plan->contains(node.get()) && !plan->at(node.get()).needed_) {
            return;
        }
        entered.leaf = accumulator->variable;
        if (undoes_ && had_.try_emplace(entered.leaf.unsafeGetTensorImpl(),
                                        WeakTensor(entered.leaf.getIntrusivePtr()), entered.leaf.grad())
                           .second) {
            entered.leaf.mutable_grad().reset();
        }
    } else if (node) {
        entered.tie = tieOfNode(node->thread_id(), node->sequence_nr());
    }
}

void StepTracker::leave(const Scope& left) {
    if (left.leaf.defined()) {
        gradients_.note(left.leaf);
    }
}

/// What a step reads or makes, and leaves behind, is the optimizer's state.
void StepTracker::setStepping(bool isStepping) {
    gradients_.isStepping = isStepping;
    if (scope() != nullptr) {
        scope()->isStepping = isStepping;
    }
    for (const std::weak_ptr<Memory>& seen : std::exchange(seenInStep_, {})) {
        if (const auto memory = seen.lock(); memory && !memory->storage.expired()) {
            storages_.setUse(*memory, Use::OptimizerState);
        }
    }
}

Phase StepTracker::phaseNow(bool isInsideCall) const {
    if (const Scope* within = scope()) {
        const bool isRepeated = within->modules > 0 || (c10::GradMode::is_enabled() && !within->hasGradients);
        return within->isStepping ? Phase::Optimizer : isRepeated ? Phase::Recompute : Phase::Backward;
    }
    if (inBackward()) {
        return Phase::Backward;
    }
    // A step may call a closure, which runs the model.
    const bool isStep =
        (isInStepMethod && followsBackward_) || (gradients_.isStepping && !c10::GradMode::is_enabled());
    return isStep && !isInsideCall ? Phase::Optimizer : Phase::Forward;
}

std::size_t StepTracker::signatureOf(const Op& op, const Operands& operands) {
    std::size_t hash = op.schema.index();
    for (const Operand& operand : operands) {
        const Memory* memory = operand.memory.get();
        hash = c10::hash_combine(
            hash, memory == nullptr ? 0 : (memory->repeats ? memory->repeats : memory->id).index());
    }
    return hash;
}

/// Several fit if the op reads nothing that differs between blocks. A reentrant checkpoint's node is tied to
/// the first op of its block, and any other that recomputes to one near the end.
///
/// Those nearby that have the op's source line come first. None has it where torch's own layer is
/// checkpointed: the user's line is then that of `checkpoint` in one run, and that of `backward` in the
/// other.
const StepTracker::Forward* StepTracker::repeatedBy(const Op& op, const Operands& operands,
                                                    const Scope& within) const {
    constexpr std::ptrdiff_t reach = 256;
    const auto found = bySignature_.find(signatureOf(op, operands));
    if (found == bySignature_.end()) {
        return nullptr;
    }
    const std::vector<Forward>& all = found->second;
    const auto split =
        std::ranges::upper_bound(all, within.lastRepeated ? within.lastRepeated : within.tie.op, {},
                                 [](const Forward& each) { return each.tie.op; });
    for (const bool needsLine : {true, false}) {
        const auto firstIn = [&](auto range) {
            auto nearby = range | std::views::take(reach);
            const auto first = std::ranges::find_if(
                nearby, [&](const Forward& each) { return !needsLine || each.tie.site == op.site; });
            return first != nearby.end() ? &*first : nullptr;
        };
        const Forward* before = firstIn(std::span(all.begin(), split) | std::views::reverse);
        const Forward* after = firstIn(std::span(split, all.end()));
        if (before != nullptr || after != nullptr) {
            return before == nullptr || (within.lastRepeated && after != nullptr) ? after : before;
        }
    }
    return nullptr;
}

Phase StepTracker::phaseOutsideCalls(const Operands& operands) {
    const auto reads = [&](const auto& fits) {
        return std::ranges::any_of(
            operands, [&](const Operand& operand) { return operand.memory && fits(*operand.memory); });
    };
    if (*backwardThread_ == at::RecordFunction::currentThreadId()) {
        *backwardThread_ = 0; // That pass raised.
    }
    // A communication hook of DDP's goes on with a bucket on the thread that reduced it.
    if (*backwardThread_ != 0 &&
        reads([](const Memory& memory) { return memory.tie.op && memory.use != Use::Parameter; })) {
        return Phase::Backward;
    }
    // An optimizer that works on `.data` leaves gradients on, as they are in its closure.
    if (gradients_.isStepping && std::ranges::any_of(operands, [](const Operand& operand) {
            return operand.isWritten && operand.memory &&
                   (operand.memory->use == Use::OptimizerState || operand.memory->use == Use::Parameter);
        })) {
        return Phase::Optimizer;
    }
    // Clipping, or a step that is written by hand.
    return reads([](const Memory& memory) { return memory.use == Use::Gradient || memory.followsGradient; })
               ? Phase::Optimizer
               : Phase::Forward;
}

/// `loss.backward()` makes the first gradient before autograd starts, and spells out its memory format.
Tie StepTracker::tieOfSeed(const Op& op, OpKind kind, const Operands& operands) const {
    if (kind != OpKind::OnesLike || op.arguments.back().isNone() || operands.empty()) {
        return {};
    }
    const at::Tensor& loss = operands.front().tensor;
    return loss.numel() == 1 && loss.grad_fn()
               ? tieOfNode(loss.grad_fn()->thread_id(), loss.grad_fn()->sequence_nr())
               : Tie();
}

Tie StepTracker::place(Op& op, OpKind kind, const Operands& operands, bool isInsideCall) {
    followsBackward_ = followsBackward_ && (op.phase != Phase::Forward || !isInsideCall);
    if (op.phase == Phase::Forward && !isInsideCall) {
        if (const Tie seeded = tieOfSeed(op, kind, operands); seeded.op) {
            op.phase = Phase::Backward;
            return last_ = seeded;
        }
        op.phase = phaseOutsideCalls(operands);
    }
    if (op.phase == Phase::Forward || op.phase == Phase::Optimizer) {
        return {};
    }
    Scope* within = scope();
    if (within == nullptr) { // As when DDP copies the reduced gradients back.
        const auto tied = std::ranges::find_if(
            operands, [](const Operand& operand) { return operand.memory && operand.memory->tie.op; });
        return tied != operands.end() ? tied->memory->tie : last_;
    }
    if (const Forward* repeated =
            op.phase == Phase::Recompute ? repeatedBy(op, operands, *within) : nullptr) {
        within->lastRepeated = repeated->tie.op;
        return last_ = repeated->tie;
    }
    return last_ = op.phase == Phase::Recompute && within->lastRepeated ? last_ : within->tie;
}

/// What a backward op reads of the forward pass was saved. The graph shows that, but not for the parts of a
/// sparse tensor.
void StepTracker::noteSavedParts(const at::Tensor& sparse, NodeId saver) {
    for (const std::shared_ptr<Memory>& part : storages_.memoriesFor(sparse)) {
        const NodeId made = part->founders.empty() ? part->hiddenMaker : part->founders.front().version.node;
        if (made ? made <= saver : part->predatesPass) {
            storages_.setUse(*part, Use::Saved, saver);
        }
    }
}

void StepTracker::afterOp(Phase phase, const Tie& tie, std::size_t signature, const Operands& operands,
                          c10::ArrayRef<at::Tensor> results) {
    auto& makers = makers_.at(at::RecordFunction::currentThreadId());
    if (const std::uint64_t next = at::sequence_number::peek(); makers.back().first != next) {
        makers.emplace_back(next, tie);
    }
    for (const Operand& operand : operands) {
        Memory* memory = operand.memory.get();
        const bool readsLeaf =
            phase != Phase::Backward && operand.tensor.requires_grad() && operand.tensor.is_leaf();
        if (memory != nullptr && tie.op && readsLeaf &&
            (std::exchange(memory->isTieSpent, false) || !memory->tie.op ||
             (memory->isTieWeak && c10::GradMode::is_enabled()))) {
            memory->tie = tie;
            memory->isTieWeak = !c10::GradMode::is_enabled();
        }
        if (memory == nullptr && phase == Phase::Backward && tie.op && !operand.isShapeOnly) {
            noteSavedParts(operand.tensor, tie.op);
        }
        if (phase == Phase::Optimizer && gradients_.isStepping && memory != nullptr) {
            seenInStep_.push_back(operand.memory);
        } else if (phase == Phase::Optimizer && gradients_.isStepping) {
            std::ranges::copy(storages_.memoriesFor(operand.tensor), std::back_inserter(seenInStep_));
        }
    }
    Forward* own = phase == Phase::Forward ? &bySignature_[signature].emplace_back(tie) : nullptr;
    const Forward* repeated = nullptr;
    if (const auto all = bySignature_.find(signature);
        phase == Phase::Recompute && all != bySignature_.end()) {
        const auto found = std::ranges::lower_bound(all->second, tie.op, {},
                                                    [](const Forward& each) { return each.tie.op; });
        repeated = found != all->second.end() && found->tie.op == tie.op ? &*found : nullptr;
    }
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        const std::shared_ptr<Memory> memory =
            results[slot].defined() ? storages_.memoryFor(results[slot]) : nullptr;
        if (own != nullptr) {
            own->results.push_back(memory ? memory->id : StorageId());
        } else if (memory && repeated != nullptr && slot < repeated->results.size()) {
            memory->repeats = repeated->results[slot];
        } else if (memory && memory->use != Use::Parameter) {
            memory->followsGradient = phase == Phase::Optimizer;
            memory->tie = phase == Phase::Backward && !memory->tie.op ? tie : memory->tie;
        }
    }
}

void StepTracker::finish() {
    for (auto& [weak, gradient] : had_ | std::views::values) {
        if (const at::Tensor leaf(weak.lock()); leaf.defined()) {
            leaf.mutable_grad() = gradient;
        }
    }
    had_.clear();
}

} // namespace fusescope
