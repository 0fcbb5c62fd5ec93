#include "recorder/capture/lifetime_tracker.h"

#include <algorithm>

namespace fusescope {

std::uint64_t bytesHeldBy(const WeakStorage& storage) {
    // A weak pointer keeps the object, though not its data. Locking it could take Python's lock.
    return storage.expired() ? 0
                             : static_cast<std::uint64_t>(
                                   storage._unsafe_get_target()->sym_nbytes().maybe_as_int().value_or(0));
}

namespace {

/// On the meta device, torch writes many ops out in Python, with intermediates that no real kernel has.
std::uint64_t bytesOnAccelerator(const std::vector<WeakStorage>& storages) {
    std::uint64_t bytes = 0;
    for (const WeakStorage& each : storages) {
        const c10::DeviceType device = each.expired() ? c10::kCPU : each._unsafe_get_target()->device_type();
        bytes += device != c10::kCPU && device != c10::kMeta ? bytesHeldBy(each) : 0;
    }
    return bytes;
}

} // namespace

void InnerStorages::see(const c10::Storage& storage) {
    std::erase_if(alive, [](const WeakStorage& each) { return each.expired(); });
    if (std::ranges::count(alive, storage.unsafeGetStorageImpl(), &WeakStorage::_unsafe_get_target) == 0) {
        alive.push_back(storage.getWeakStorageImpl());
    }
    mostOnAccelerator = std::max(mostOnAccelerator, bytesOnAccelerator(alive));
}

std::uint64_t InnerStorages::scratch() const {
    return onCpu.scratch() + mostOnAccelerator - std::min(mostOnAccelerator, bytesOnAccelerator(alive));
}

void LifetimeTracker::add(const WeakStorage& storage, StorageId id, bool predatesPass) {
    watched_.push_back({storage, id});
    added_ += sizes_.emplace_back(bytesHeldBy(storage));
    writer_.storage(id, sizes_.back(), predatesPass,
                    storage._unsafe_get_target()->device_type() == c10::kMeta);
}

void LifetimeTracker::noteWrite(const WeakStorage& storage, StorageId id) {
    std::uint64_t& told = sizes_[id.index()];
    if (const std::uint64_t bytes = bytesHeldBy(storage); bytes > told) {
        added_ += bytes - told;
        writer_.resized(id, told = bytes, true);
    }
}

void LifetimeTracker::afterOp() {
    constexpr std::size_t few = 64;
    if (watched_.size() <= few || 200 * added_ > bytes_) {
        look(true);
    }
}

/// An op frees nothing that it did not make, so what is gone after it was gone before.
void LifetimeTracker::look(bool isAfterOp) {
    bytes_ = added_ = 0;
    std::erase_if(watched_, [&](const Watched& each) {
        if (each.storage.expired()) {
            writer_.freed(each.id, isAfterOp);
            return true;
        }
        std::uint64_t& told = sizes_[each.id.index()];
        if (const std::uint64_t bytes = bytesHeldBy(each.storage); bytes != told) {
            writer_.resized(each.id, told = bytes, isAfterOp);
        }
        bytes_ += told;
        return false;
    });
}

} // namespace fusescope
