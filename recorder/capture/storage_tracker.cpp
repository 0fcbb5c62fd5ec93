#include "recorder/capture/storage_tracker.h"

#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/wrappers.h"

#include <algorithm>

namespace fusescope {

const c10::StorageImpl* storageKey(const at::Tensor& tensor) {
    const c10::Storage* storage = storageOf(*tensor.unsafeGetTensorImpl());
    return storage != nullptr ? storage->unsafeGetStorageImpl() : nullptr;
}

std::shared_ptr<Memory> StorageTracker::memoryOf(const at::Tensor& inner, bool predatesPass) {
    const c10::Storage* storage = storageOf(*inner.unsafeGetTensorImpl());
    if (storage == nullptr) {
        return nullptr;
    }
    const auto* known = memories_.find(storage->unsafeGetStorageImpl());
    return known != nullptr ? *known : add(storage->getWeakStorageImpl(), predatesPass);
}

std::shared_ptr<Memory> StorageTracker::add(WeakStorage storage, bool predatesPass) {
    auto memory = std::make_shared<Memory>(std::move(storage), StorageId(count_++), predatesPass);
    memories_.add(memory, predatesPass);
    if (lifetimes_ != nullptr) {
        lifetimes_->add(memory->storage, memory->id, predatesPass);
    }
    return memory;
}

std::shared_ptr<Memory> StorageTracker::memoryFor(const at::Tensor& tensor) {
    return memoryOf(innermost(host_, tensor), true);
}

c10::SmallVector<std::shared_ptr<Memory>, 3> StorageTracker::memoriesFor(const at::Tensor& tensor) {
    c10::SmallVector<std::shared_ptr<Memory>, 3> all;
    const auto include = [&](const at::Tensor& part) {
        if (std::shared_ptr<Memory> memory = memoryOf(part, true)) {
            all.push_back(std::move(memory));
        }
    };
    for (const at::Tensor& part : contentsOf(host_, tensor).parts) {
        include(part);
        std::ranges::for_each(sparsePartsOf(*part.unsafeGetTensorImpl()), include);
    }
    return all;
}

std::vector<NodeId> StorageTracker::sourcesAtSameAddress(const Memory& memory) const {
    const auto bytesOf = [](const Memory& each) {
        const auto storage = each.storage.lock();
        // The unchecked pointer, because data() throws for some wrapper subclasses.
        const auto begin =
            storage ? reinterpret_cast<std::uintptr_t>(storage->_mutable_data_ptr_no_checks().get()) : 0;
        return std::pair(begin, begin == 0 ? 0 : begin + storage->nbytes());
    };
    const auto [begin, end] = bytesOf(memory);
    std::vector<NodeId> sources;
    memories_.forEach([&](const Memory& other) {
        const auto [otherBegin, otherEnd] = bytesOf(other);
        if (&other != &memory && std::max(begin, otherBegin) < std::min(end, otherEnd)) {
            for (const Memory::Occupant& founder : other.founders) {
                sources.push_back(founder.version.node);
            }
            std::ranges::copy(other.writes.writersOf(Footprint::everything(), 0),
                              std::back_inserter(sources));
        }
    });
    std::ranges::sort(sources);
    return sources;
}

void StorageTracker::setUse(Memory& memory, Use use, NodeId saver) {
    if (lifetimes_ != nullptr &&
        (memory.use == Use::Temporary || (memory.use == Use::Saved && use == Use::Gradient))) {
        writer_.used(memory.id, memory.use = use, saver);
    }
}

void StorageTracker::setUse(const at::Tensor& tensor, Use use, NodeId saver) {
    if (lifetimes_ != nullptr) {
        for (const std::shared_ptr<Memory>& memory : memoriesFor(tensor)) {
            setUse(*memory, use, saver);
        }
    }
}

void StorageTracker::watch(const at::Tensor& tensor) {
    if (lifetimes_ != nullptr) {
        memoriesFor(tensor);
    }
}

void StorageTracker::noteWrite(const Memory& memory) {
    if (lifetimes_ != nullptr) {
        lifetimes_->noteWrite(memory.storage, memory.id);
    }
}

void StorageTracker::noteInside(NodeId op, const InnerStorages& inner, std::uint64_t scratch) {
    if (lifetimes_ == nullptr) {
        return;
    }
    for (const WeakStorage& storage : inner.alive) {
        if (!storage.expired() && !memories_.contains(storage._unsafe_get_target())) {
            add(storage, false)->hiddenMaker = op;
        }
    }
    if (scratch > 0) {
        writer_.scratch(scratch);
    }
    lifetimes_->afterOp();
}

} // namespace fusescope
