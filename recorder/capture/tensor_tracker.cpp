#include "recorder/capture/tensor_tracker.h"

#include "recorder/capture/kept_pass.h"
#include "recorder/capture/readings.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/undo_log.h"
#include "recorder/capture/wrappers.h"

#include <algorithm>
#include <ranges>

namespace fusescope {
namespace {

const c10::TensorImpl& implOf(const at::Tensor& tensor) {
    return *tensor.unsafeGetTensorImpl();
}

/// The operand that `memory` belongs to, preferring one that is written.
const Operand* sourceOf(const std::shared_ptr<Memory>& memory, const Operands& operands) {
    const Operand* source = nullptr;
    for (const Operand& operand : operands) {
        if (memory && operand.memory == memory && (source == nullptr || operand.isWritten)) {
            source = &operand;
        }
    }
    return source;
}

} // namespace

c10::MaybeOwned<at::Tensor> TensorTracker::borrowInnermost(const at::Tensor& tensor) {
    using Lent = c10::MaybeOwned<at::Tensor>;
    return mayWrap(tensor) ? Lent::owned(innermost(host_, tensor)) : Lent::borrowed(tensor);
}

void TensorTracker::declare(const at::Tensor& tensor, Origin origin, std::string name, ModuleId owner) {
    const c10::MaybeOwned<at::Tensor> lent = borrowInnermost(tensor);
    const at::Tensor& inner = *lent;
    Entry& entry = entryOf(inner, true);
    if (entry.declared == nullptr && !entry.version.node) {
        const c10::SymInt entries = (mayWrap(tensor) ? contentsOf(host_, tensor).shaped : inner).sym_numel();
        entry.declared = &declarations_.add(
            {std::move(name), origin, owner, entries.maybe_as_int().value_or(0), tensor.requires_grad(),
             WeakTensor(tensor.getIntrusivePtr()), &implOf(inner), storageKey(inner)});
        entry.version.owner = owner;
        if (origin != Origin::Held) {
            storages_.setUse(tensor, Use::Parameter);
        } else if (entry.declared->storage != nullptr && entry.declared->storage->sym_nbytes() == 0) {
            storages_.memoryOf(inner, true)->wasEmpty = true; // It will be resized before an op reads it.
        }
    } else if (entry.declared != nullptr && origin == Origin::Parameter && entry.declared->origin == origin) {
        declarations_.addName(std::move(name), *entry.declared);
    }
}

void TensorTracker::standIn(const at::Tensor& tensor, const std::string& parameter) {
    Entry& entry = entryOf(innermost(host_, tensor));
    entry.standsFor = &declarations_.parameterNamed(parameter);
    entry.needsMark = true;
}

void TensorTracker::mark(Entry& entry, const at::Tensor& standIn) {
    entry.needsMark = false;
    entry.standsFor->isRead = true;
    writer_.standIn(entry.version.node, entry.standsFor->name,
                    standIn.requires_grad() || entry.standsFor->requiresGrad);
    storages_.setUse(standIn, Use::Parameter);
}

bool TensorTracker::knows(const at::Tensor& tensor) {
    const at::Tensor inner = innermost(host_, tensor);
    return entries_.contains(&implOf(inner)) || storages_.knows(inner);
}

const Declared* TensorTracker::parameterOf(const at::Tensor& tensor) {
    const auto* entry = entries_.find(&implOf(innermost(host_, tensor)));
    const Declared* declared = entry == nullptr                 ? nullptr
                               : (*entry)->standsFor != nullptr ? (*entry)->standsFor
                                                                : (*entry)->declared;
    return declared != nullptr && declared->origin == Origin::Parameter ? declared : nullptr;
}

TensorTracker::Ownership TensorTracker::ownership(const at::Tensor& tensor) {
    const auto* entry = entries_.find(&implOf(innermost(host_, tensor)));
    return entry != nullptr ? Ownership{(*entry)->version.owner, (*entry)->declared} : Ownership();
}

Operand TensorTracker::read(const at::Tensor& tensor, NodeId layer, Origin ifNew) {
    at::Tensor inner = innermost(host_, tensor);
    Entry& entry = resolve(tensor, inner, layer, ifNew);
    if (std::exchange(entry.mayStandIn, false) && inForward && entry.standsFor == nullptr) {
        host_.meet(tensor);
    }
    if (entry.needsMark) {
        mark(entry, tensor);
    }
    Operand operand{entry.nextRead.node ? std::exchange(entry.nextRead, {}) : entry.version, entry.memory,
                    layer};
    if (entry.memory && operand.version.writesSeen < entry.memory->writes.count()) {
        operand.unseen = footprintOf(implOf(inner));
    }
    operand.tensor = std::move(inner);
    operand.isShard = isSubclass(tensor) && contentsOf(host_, tensor).isShard;
    return operand;
}

NodeId TensorTracker::settle(const at::Tensor& tensor, NodeId layer, Origin ifNew) {
    const Operand operand = read(tensor, layer, ifNew);
    if (!operand.hasUnseenWrites()) {
        measurer_.noteOutput(operand.version.node, operand.tensor,
                             operand.memory ? operand.memory->id : StorageId());
        return operand.version.node;
    }
    Tensor settled = describe(tensor, operand.memory);
    settled.origin = Origin::Alias;
    const NodeId node = writer_.addTensor(layer, settled);
    noteSource(node, operand.tensor, settled);
    writer_.addEdge({operand.version.node, node, EdgeKind::Write});
    linkWriters(node, {operand});
    entryOf(innermost(host_, tensor)).version = {node, operand.memory->writes.count()};
    return node;
}

NodeId TensorTracker::addInput(const at::Tensor& tensor, const std::string& name) {
    const at::Tensor inner = innermost(host_, tensor);
    Entry& entry = entryOf(inner);
    if (!entry.version.node) {
        if (Declared* declared = std::exchange(entry.declared, nullptr)) {
            declared->isRead = true;
        }
        entry.memory = storages_.memoryOf(inner, true);
        Tensor input = describe(tensor, entry.memory);
        input.origin = Origin::Input;
        input.rename(name);
        found(entry, inner, {}, input);
    }
    return entry.version.node;
}

NodeId TensorTracker::finish(const FinishedOp& finished, const Operands& operands,
                             c10::ArrayRef<at::Tensor> results) {
    c10::SmallVector<OpResult, 2> made;
    c10::SmallVector<Tensor, 2> tensors;
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        if (results[slot].defined()) {
            OpResult& result = made.emplace_back(borrowInnermost(results[slot]));
            result.memory = storages_.memoryOf(*result.inner, false);
            result.source = sourceOf(result.memory, operands);
            tensors.emplace_back(describe(results[slot], result.memory)).slot =
                static_cast<std::uint32_t>(slot);
        }
    }

    // A view reads no values. Its readers get the writes that it has not seen, and only those
    // that touch the part that it views.
    if (std::ranges::any_of(operands, [](const Operand& operand) { return operand.unseen.has_value(); }) &&
        (made.empty() || !std::ranges::all_of(made, &OpResult::isView))) {
        linkWriters(finished.op, operands);
    }
    if (std::ranges::any_of(operands, &Operand::isWritten)) {
        logWrites(finished, operands);
    }
    const NodeId first =
        writer_.endOp(finished.op, finished.outcome, finished.duration, {tensors.data(), tensors.size()});
    if (measurer_.isOn()) {
        measurer_.afterOp(finished, operands, made);
    }
    for (std::size_t i = 0; i < made.size(); ++i) {
        track(made[i], NodeId(first.index() + i), tensors[i], finished);
    }
    return first;
}

void TensorTracker::track(OpResult& result, NodeId node, const Tensor& described,
                          const FinishedOp& finished) {
    const Operand* source = result.source;
    const bool rewritten = source != nullptr && source->isWritten;
    if (!finished.lineage.unfilled && !(result.isView() && result.memory->lineage.unfilled)) {
        measurer_.measure(node, *result.inner, described.storage);
    } else if (!finished.meaning.has(Trait::Allocates)) {
        measurer_.postpone(node);
    }
    if (source != nullptr && finished.restrides &&
        finished.lineage.unfilled) { // `resize_` may have added room.
        result.memory->lineage.unfilled = true;
    }
    Version version{node};
    if (source != nullptr) {
        const std::uint32_t inherited = finished.restrides ? 0 : source->version.writesSeen;
        version.writesSeen = rewritten ? result.memory->writes.count() : inherited;
        version.owner = source->version.owner;
    }
    Entry& entry = entryOf(*result.inner);
    if (entry.declared != nullptr && entry.version.node && source != nullptr && !rewritten &&
        !finished.restrides) {
        entry.nextRead = version;
        return;
    }
    entry.version = version;
    entry.mayStandIn =
        finished.meaning.kind == OpKind::Detach || (finished.meaning.kind == OpKind::To && source != nullptr);
    entry.memory = std::move(result.memory);
    if (!entry.memory) {
        return;
    }
    Memory::Occupant occupant{footprintOf(implOf(*result.inner)), described.type, version};
    if (source == nullptr) {
        entry.memory->lineage = finished.lineage;
        entry.memory->founders.push_back(std::move(occupant));
    } else {
        entry.memory->remember(std::move(occupant));
    }
}

TensorTracker::Entry& TensorTracker::entryOf(const at::Tensor& inner, bool isLasting) {
    const auto* entry = entries_.find(&implOf(inner));
    return entry != nullptr
               ? **entry
               : *entries_.add(std::make_unique<Entry>(WeakTensor(inner.getIntrusivePtr())), isLasting);
}

TensorTracker::Entry& TensorTracker::resolve(const at::Tensor& outer, const at::Tensor& inner, NodeId layer,
                                             Origin ifNew) {
    Entry& entry = entryOf(inner);
    const c10::StorageImpl* known = entry.memory ? entry.memory->storage._unsafe_get_target() : nullptr;
    if (entry.version.node && known == storageKey(inner)) { // `x.data = y` swaps the storage without an op.
        return entry;
    }
    entry.memory = storages_.memoryOf(inner, ifNew != Origin::Literal);
    entry.nextRead = {};
    const bool firstRead =
        entry.declared != nullptr && !entry.version.node && (!entry.memory || entry.memory->predatesPass);
    if (entry.declared != nullptr) {
        entry.declared->isRead = true;
        if (!firstRead && entry.declared->origin == Origin::Parameter) { // It was given other data.
            entry.standsFor = entry.declared;
            entry.needsMark = true;
        } else if (entry.declared->origin != Origin::Held) { // A lazy one has only now got its storage.
            storages_.setUse(outer, Use::Parameter);
        } else if (firstRead) {
            standInIfTwin(entry, inner);
        }
    } else if (!entry.version.node) {
        entry.mayStandIn = ifNew == Origin::Held;
    }
    if (!firstRead && entry.memory && adoptTwin(entry, inner, layer)) {
        return entry;
    }

    Tensor tensor = describe(isSubclass(outer) ? outer : inner, entry.memory);
    tensor.origin = ifNew;
    std::vector<NodeId> sources;
    if (firstRead) {
        tensor.origin = entry.declared->origin;
        tensor.owner = entry.declared->owner;
        tensor.rename(entry.declared->name);
    }
    // A storage that was empty has its values from writes alone, and none from the other tensors on it.
    if (entry.memory && (!firstRead || (tensor.origin == Origin::Held && !entry.memory->wasEmpty))) {
        const Footprint footprint = footprintOf(implOf(inner));
        for (const Memory::Occupant& founder : entry.memory->founders) {
            if (founder.footprint.mayOverlap(footprint)) {
                sources.push_back(founder.version.node);
                tensor.origin = Origin::Alias;
            }
        }
    }
    if (!firstRead && sources.empty() && ifNew == Origin::Held && entry.memory) {
        sources = entry.memory->hiddenMaker ? std::vector{entry.memory->hiddenMaker}
                  : inForward               ? storages_.sourcesAtSameAddress(*entry.memory)
                                            : sources;
        tensor.origin = sources.empty() ? tensor.origin : Origin::Alias;
    }
    const bool isInput = tensor.origin == Origin::Input;
    found(entry, inner, layer, tensor);
    for (const NodeId source : sources) {
        writer_.addEdge({source, entry.version.node, EdgeKind::Write});
    }
    if (isInput) {
        writer_.input({entry.version.node, "input"});
    }
    return entry;
}

/// `y.data` and `nn.Parameter(y)` are new tensors that no op made. They are the value that `y` is.
bool TensorTracker::adoptTwin(Entry& entry, const at::Tensor& inner, NodeId layer) {
    const Footprint footprint = footprintOf(implOf(inner));
    const TypeId type = types_.idOf(implOf(inner));
    for (const auto* occupants : {&entry.memory->recent, &entry.memory->founders}) {
        for (const Memory::Occupant& occupant : *occupants | std::views::reverse) {
            if (occupant.type == type && occupant.footprint == footprint) {
                entry.version = occupant.version;
                return true;
            }
        }
    }
    for (const Entry* declared : declaredTwinsOf(inner)) {
        if (const at::Tensor twin(declared->tensor.lock()); !declared->version.node) {
            entry.version = resolve(twin, twin, layer, Origin::Held).version;
            return true;
        }
    }
    return false;
}

std::vector<TensorTracker::Entry*> TensorTracker::declaredTwinsOf(const at::Tensor& inner) {
    std::vector<Entry*> twins;
    const c10::StorageImpl* storage = storageKey(inner);
    for (const c10::TensorImpl* key : declarations_.onStorage(storage)) {
        const auto* other = key != &implOf(inner) ? entries_.find(key) : nullptr;
        if (other == nullptr || (*other)->declared == nullptr) {
            continue;
        }
        const at::Tensor twin((*other)->tensor.lock());
        if (twin.defined() && storageKey(twin) == storage &&
            footprintOf(implOf(twin)) == footprintOf(implOf(inner)) &&
            types_.idOf(implOf(twin)) == types_.idOf(implOf(inner))) {
            twins.push_back(other->get());
        }
    }
    return twins;
}

/// bitsandbytes keeps a weight's `data` in an attribute, and reads only that.
void TensorTracker::standInIfTwin(Entry& entry, const at::Tensor& inner) {
    for (const Entry* twin : entry.memory ? declaredTwinsOf(inner) : std::vector<Entry*>()) {
        if (twin->declared->origin == Origin::Parameter && !twin->declared->isRead &&
            entry.standsFor == nullptr) {
            entry.standsFor = twin->declared;
            entry.needsMark = true;
        }
    }
}

void TensorTracker::found(Entry& entry, const at::Tensor& inner, NodeId layer, const Tensor& tensor) {
    entry.version = {writer_.addTensor(layer, tensor), 0, tensor.owner};
    noteSource(entry.version.node, inner, tensor);
    if (entry.memory) {
        entry.memory->lineage.include({tensor.origin == Origin::Input, tensor.origin == Origin::Parameter});
        entry.memory->founders.push_back({footprintOf(implOf(inner)), tensor.type, entry.version});
    } else {
        storages_.watch(inner);
        if (undo_ != nullptr) {
            undo_->watch(inner);
        }
    }
}

NodeId TensorTracker::nodeOf(const at::Tensor& tensor) {
    return knows(tensor) ? entryOf(innermost(host_, tensor)).version.node : NodeId();
}

void TensorTracker::noteSource(NodeId node, const at::Tensor& inner, const Tensor& tensor) {
    measurer_.measure(node, inner, tensor.storage);
    if (kept_ == nullptr) {
        return;
    }
    const Unseen unseen;
    if (tensor.origin == Origin::Alias) {
        kept_->aliasOffsets[node] = inner.storage_offset();
    } else { // A literal's memory may be NumPy's, which changes unseen. Any tensor's shape may change.
        kept_->sources[node] = tensor.origin == Origin::Literal ? inner.clone() : inner.detach();
    }
}

Tensor TensorTracker::describe(const at::Tensor& tensor, const std::shared_ptr<Memory>& memory) {
    return {.type = mayWrap(tensor) ? types_.idOf(contentsOf(host_, tensor)) : types_.idOf(implOf(tensor)),
            .storage = memory ? memory->id : StorageId(),
            .requiresGrad = tensor.requires_grad()};
}

void TensorTracker::linkWriters(NodeId op, const Operands& operands) {
    std::vector<NodeId> writers;
    for (const Operand& operand : operands) {
        const auto join = [&](const std::vector<NodeId>& sources) {
            Tensor joined = describe(operand.tensor, operand.memory);
            joined.origin = Origin::Alias;
            const NodeId node = writer_.addTensor(operand.layer, joined);
            std::ranges::for_each(sources,
                                  [&](NodeId source) { writer_.addEdge({source, node, EdgeKind::Write}); });
            return node;
        };
        if (operand.unseen) { // What came after the op began ran inside it, or on another thread.
            std::ranges::copy_if(
                operand.memory->writes.sourcesOf(*operand.unseen, operand.version.writesSeen, join),
                std::back_inserter(writers), [&](NodeId source) { return source < op; });
        }
    }
    std::ranges::sort(writers);
    writers.erase(std::ranges::unique(writers).begin(), writers.end());
    for (const NodeId writer : writers) {
        writer_.addEdge({writer, op, EdgeKind::Write});
    }
}

void TensorTracker::logWrites(const FinishedOp& finished, const Operands& operands) {
    const NodeId op = finished.op;
    std::vector<NodeId> previous;
    for (const Operand& operand : operands) {
        if (!operand.isWritten || !operand.memory) {
            continue;
        }
        Memory& memory = *operand.memory;
        memory.lineage.include(finished.lineage);
        if (finished.outcome != Outcome::Returned) {
            continue;
        }
        storages_.noteWrite(memory);
        const Footprint footprint = footprintOf(implOf(operand.tensor));
        if (memory.lineage.unfilled && !finished.lineage.unfilled) {
            memory.noteFilling(operand.tensor, footprint);
        }
        const NodeId last = std::exchange(memory.lastWriter, op);
        if (memory.predatesPass && last < op && std::ranges::count(previous, last) == 0) {
            previous.push_back(last);
            writer_.addEdge({last, op, EdgeKind::Order});
        }
        memory.writes.add(footprint, op);
    }
}

} // namespace fusescope
