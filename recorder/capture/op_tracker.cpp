#include "recorder/capture/op_tracker.h"

#include "recorder/capture/kept_pass.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/transforms.h"

#include <ATen/SequenceNumber.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cmath>

namespace fusescope {
namespace {

/// `torch.tensor([...])` runs `empty` and `to` around an invisible fill, and excludes this key
/// meanwhile. Nothing else does, outside an op.
bool insideTensorConstructor() {
    return c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::DeferredInit);
}

Leak leakOf(const Operator& op, Values inputs) {
    switch (op.schema.meaning.quirk) {
    case Quirk::Branch:
        return Leak::Branch;
    case Quirk::Number:
        return Leak::Number;
    case Quirk::Expose:
        return inputs[0].toTensor().is_neg() ? Leak::None : Leak::Memory;
    default:
        return Leak::None;
    }
}

void saveGenerators(UndoLog* undo, const Op& op, Values inputs) {
    if (undo == nullptr || !op.random) {
        return;
    }
    for (const c10::IValue& input : inputs) {
        if (input.isGenerator()) {
            undo->save(input.toGenerator());
        }
    }
}

} // namespace

bool OpTracker::leavesOut(const Operator& op, Values inputs) {
    switch (op.schema.meaning.quirk) {
    case Quirk::Bookkeeping:
        return true;
    case Quirk::Resolve:
        return !inputs[0].toTensor().is_conj();
    case Quirk::Number:
        return false;
    case Quirk::Literal:
        afterLiteral_ = true;
        tensors_.read(inputs[0].toTensor(), layers_.current(), Origin::Literal);
        return true;
    default:
        break;
    }
    const bool detachesLiteral =
        op.changesOnlyMetadata && op.schema.meaning.kind == OpKind::Detach && afterLiteral_;
    return detachesLiteral ||
           ((op.schema.meaning.kind == OpKind::Empty || op.schema.meaning.kind == OpKind::To) &&
            insideTensorConstructor());
}

void OpTracker::begin(PendingOp& pending, Operator& op, Values inputs, SiteId site, Origin ifNew,
                      PendingOp* outer) {
    if (!op.id) {
        op.id = writer_.add(op.schema);
    }
    if (op.schema.meaning.kind != OpKind::To) {
        afterLiteral_ = false;
    }
    const bool isInsideCall = step_ != nullptr && layers_.insideCall();
    const Phase phase = step_ != nullptr ? step_->phaseNow(isInsideCall) : Phase::Forward;
    tensors_.inForward = phase == Phase::Forward;
    if (phase == Phase::Forward && layers_.infers()) {
        inferLayer(op.schema.meaning.kind, inputs);
    }
    NodeId layer = StepTracker::scope() != nullptr && phase != Phase::Optimizer
                       ? StepTracker::scope()->tie.layer
                       : layers_.current();
    const bool active = op.mayBeActive && op.isActive(inputs);
    pending.op = &op;
    pending.leak = leakOf(op, inputs);
    pending.exceptions = std::uncaught_exceptions();
    Op node{.schema = op.id,
            .site = site,
            .arguments = std::move(spareArguments_),
            .leak = pending.leak,
            .random = op.seeded && active};

    const Origin origin = outer != nullptr ? Origin::Alias : phase == Phase::Forward ? ifNew : Origin::Held;
    node.arguments.clear();
    node.phase = phase;
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
        const Operator::Argument& argument = op.arguments[i];
        const bool written = argument.written || (argument.writtenWhenActive && active);
        node.arguments.push_back(toValue(inputs[i], argument, [&](const at::Tensor& tensor) {
            Operand& operand = pending.operands.emplace_back(tensors_.read(tensor, layer, origin));
            operand.isWritten = written;
            operand.isShapeOnly = op.schema.meaning.ignoresValuesOf(i);
            if (i == 0 && op.schema.meaning.quirk == Quirk::ShapeOnly) {
                operand.unseen.reset();
            }
            // An observer that is off still works out its scale again, from the range that it has.
            const bool touched =
                written || (argument.writtenWhenActive && op.schema.meaning.quirk == Quirk::Observer);
            // `t_` and `resize_` write to a sparse tensor's indices.
            const bool rearranged = i == 0 && op.changesOnlyMetadata && !operand.memory &&
                                    op.schema.meaning.kind != OpKind::Detach;
            if ((touched || rearranged) && undo_ != nullptr) {
                saveBeforeWrite(operand);
            }
            return operand.version.node;
        }));
        node.arguments.back().written = written;
    }
    for (const std::size_t index : op.packed) {
        node.arguments.push_back({packed_.of(inputs[index], layer)});
    }

    pending.multipliesShards = op.schema.meaning.flops != FlopFormula::None &&
                               std::ranges::any_of(pending.operands, &Operand::isShard);
    if (step_ != nullptr) {
        pending.signature = StepTracker::signatureOf(node, pending.operands);
        if (pending.tie = step_->place(node, op.schema.meaning.kind, pending.operands, isInsideCall);
            pending.tie.op) {
            std::tie(node.forward, layer, node.site) =
                std::tuple(pending.tie.op, pending.tie.layer, pending.tie.site);
        }
    }
    pending.start = node.time.start = layers_.now();
    pending.node = writer_.beginOp(layer, node);
    pending.phase = node.phase;
    pending.tie = node.phase == Phase::Forward ? Tie{pending.node, layer, site} : pending.tie;
    linkToEarlier(pending.node, node.random, outer);
    saveGenerators(undo_, node, inputs);
    if (!leakedNumbers_.empty()) {
        linkNumbers(pending.node, op, node.arguments);
    }
    if (kept_ != nullptr) {
        kept_->noteOp(pending.node, node.random, inputs);
    }
    spareArguments_ = std::move(node.arguments);
    if (storages_.tracksLifetimes() && outer == nullptr) {
        pending.inner.emplace();
    }
    if (kept_ != nullptr || writer_.isEager()) { // Otherwise it did less since than reading the clock costs.
        pending.start = layers_.now();
    }
}

void OpTracker::saveBeforeWrite(const Operand& operand) {
    if (operand.memory && operand.memory->predatesPass && !operand.memory->wasEmpty) {
        undo_->save(operand.tensor);
    }
    bool isHidden = undo_->saveWatched(operand.tensor);
    for (const at::Tensor& part :
         operand.memory ? std::vector<at::Tensor>() : sparsePartsOf(*operand.tensor.unsafeGetTensorImpl())) {
        if (storages_.knows(part) &&
            storages_.memoryOf(part, false)->predatesPass) { // It was built from these.
            undo_->save(part);
            isHidden = true;
        }
    }
    if (isHidden && kept_ != nullptr) {
        kept_->writesWithoutStorage = true;
    }
}

void OpTracker::linkToEarlier(NodeId op, bool isRandom, PendingOp* outer) {
    if (isRandom) {
        if (lastRandom_) {
            writer_.addEdge({lastRandom_, op, EdgeKind::Order});
        }
        lastRandom_ = op;
    }
    if (outer != nullptr && outer->node) {
        // What the outer op did before and after is not seen, so the collective hangs between its ends.
        writer_.addEdge(
            {outer->collectives.empty() ? outer->node : outer->collectives.back(), op, EdgeKind::Write});
        outer->collectives.push_back(op);
    }
}

Outcome OpTracker::end(Values outputs, const PendingOp& pending) {
    const std::uint64_t duration = layers_.now() - pending.start;
    const std::uint64_t scratch = pending.inner ? pending.inner->scratch() : 0; // Before statistics take any.
    const Outcome outcome = outputs.empty() && std::uncaught_exceptions() > pending.exceptions
                                ? Outcome::Threw
                                : Outcome::Returned;
    if (kept_ != nullptr) {
        kept_->noteEnd(pending.node);
    }
    c10::SmallVector<at::Tensor, 4> results;
    for (const c10::IValue& output : outputs) {
        if (pending.leak == Leak::None) {
            forEachTensor(output, [&](const at::Tensor& tensor) { results.push_back(tensor); });
        } else if (output.isBool() && kept_ != nullptr) {
            kept_->truths[pending.node] = output.toBool();
        } else if (pending.leak == Leak::Number && (output.isDouble() || output.isInt())) {
            if (const double number = output.toScalar().toDouble(); !std::isnan(number)) {
                leakedNumbers_[number] = pending.node;
            }
        }
    }
    // `unsqueeze_` on a parameter is no passing no-op: like `as_strided`, it changes what is viewed.
    const bool restrides =
        pending.op->schema.meaning.quirk == Quirk::Restride || pending.op->changesOnlyMetadata;
    if (outcome == Outcome::Returned && pending.phase == Phase::Forward) {
        constants_.keepFor(*pending.op, pending.operands);
    }
    const OpMeaning& meaning = pending.op->schema.meaning;
    const FinishedOp finished{pending.node, meaning,   outcome,
                              duration,     restrides, lineageOf(meaning, pending.operands)};
    const NodeId first = tensors_.finish(finished, pending.operands, results);
    if (!pending.collectives.empty()) {
        for (std::size_t result = first.index(); result < writer_.nodeCount(); ++result) {
            writer_.addEdge({pending.collectives.back(), NodeId(result), EdgeKind::Write});
        }
    }
    if (meaning.flops != FlopFormula::None && std::ranges::any_of(results, hasTangent)) {
        writer_.tangents(pending.node);
    }
    if (pending.multipliesShards && (pending.cutsShards || !pending.collectives.empty())) {
        writer_.redistributes(pending.node);
    }
    if (pending.inner) {
        storages_.noteInside(pending.node, *pending.inner, scratch);
        noteForTraining(pending, results);
    }
    return outcome;
}

void OpTracker::noteForTraining(const PendingOp& pending, c10::ArrayRef<at::Tensor> results) {
    if (step_ != nullptr) {
        step_->afterOp(pending.phase, pending.tie, pending.signature, pending.operands, results);
    }
    if (const std::uint64_t next = at::sequence_number::peek();
        makers_.empty() || makers_.back().first < next) {
        makers_.emplace_back(next, pending.node);
    }
}

NodeId OpTracker::makerOfNode(std::uint64_t number) const {
    const auto found =
        std::ranges::upper_bound(makers_, number, {}, &std::pair<std::uint64_t, NodeId>::first);
    return found != makers_.end() ? found->second : NodeId();
}

void OpTracker::inferLayer(OpKind kind, Values inputs) {
    TensorTracker::Ownership first;
    std::size_t part = 0; // Attention takes several parts of one weight in one call.
    for (const c10::IValue& input : inputs) {
        part = kind == OpKind::Slice && input.isInt() ? c10::get_hash(part, input.toInt()) : part;
        forEachTensor(input, [&](const at::Tensor& tensor) {
            if (!first.owner && isRealTensor(tensor)) {
                first = tensors_.ownership(tensor);
            }
        });
    }
    layers_.infer(first.owner, {first.parameter, part});
}

/// A number that left through `item()` and comes back unchanged is linked to exactly where it does.
void OpTracker::linkNumbers(NodeId node, const Operator& op, const std::vector<Value>& arguments) {
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
        const c10::TypeKind kind = op.arguments[i].kind;
        const bool isOperand = kind == c10::TypeKind::TensorType || kind == c10::TypeKind::NumberType;
        arguments[i].forEachLeaf([&](const Value& leaf) {
            const std::optional<double> number = arguments[i].isDefault ? std::nullopt : leaf.number();
            // Small whole numbers are axes and strides everywhere, and would match by chance.
            if (!number || (!isOperand && std::abs(*number) <= 4 && *number == std::trunc(*number))) {
                return;
            }
            if (const auto leaked = leakedNumbers_.find(*number); leaked != leakedNumbers_.end()) {
                writer_.addEdge({leaked->second, node, EdgeKind::Escape});
            }
        });
    }
}

} // namespace fusescope
