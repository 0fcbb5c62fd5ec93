#include "recorder/capture/undo_log.h"

#include "recorder/capture/readings.h"

#include <ATen/ops/empty.h>

namespace fusescope {
namespace {

at::Tensor bytesOf(const c10::Storage& storage) {
    return at::empty({0}, at::device(storage.device()).dtype(at::kByte)).set_(storage);
}

} // namespace

void UndoLog::save(const c10::Storage& storage) {
    if (!storage.device().is_meta() && !saved_.contains(storage.unsafeGetStorageImpl())) {
        const Unseen unseen;
        saved_.emplace(storage.unsafeGetStorageImpl(), Saved{storage, bytesOf(storage).clone()});
    }
}

void UndoLog::restore() {
    const Unseen unseen;
    for (const auto& [key, saved] : saved_) {
        const at::Tensor now = bytesOf(saved.storage);
        const std::int64_t size = std::min(now.numel(), saved.bytes.numel());
        now.narrow(0, 0, size).copy_(saved.bytes.narrow(0, 0, size));
    }
    saved_.clear();
}

} // namespace fusescope
