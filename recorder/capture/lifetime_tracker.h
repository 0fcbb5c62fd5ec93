// Watches when storages are resized and freed, those that stay inside an op too.
#pragma once

#include "graph/core/fsr_writer.h"
#include "recorder/capture/allocations.h"

#include <c10/core/Storage.h>

namespace fusescope {

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

/// 0 once it is freed.
std::uint64_t bytesHeldBy(const WeakStorage& storage);

/// The storages that ops inside one op returned. Some outlive it, as the indices that max_pool2d saves do.
struct InnerStorages {
    void see(const c10::Storage& storage);

    /// The most that the op held at once of what it has freed again.
    [[nodiscard]] std::uint64_t scratch() const;

    std::vector<WeakStorage> alive;
    AllocationMeter onCpu;
    std::uint64_t mostOnAccelerator = 0;
};

/// Nothing announces that a storage is freed, so it looks. It does so whenever a two-hundredth has been added
/// to what is alive, which bounds both the error of a peak and the time.
class LifetimeTracker {
public:
    explicit LifetimeTracker(FsrWriter& writer) : writer_(writer) {}

    void add(const WeakStorage& storage, StorageId id, bool predatesPass);
    /// Call for what an op has written. `untyped_storage().resize_` is no op, so that write is its first
    /// sign.
    void noteWrite(const WeakStorage& storage, StorageId id);
    /// Call once an op's results have been added.
    void afterOp();
    void finish() { look(false); }

private:
    struct Watched {
        WeakStorage storage;
        StorageId id;
    };

    void look(bool isAfterOp);

    FsrWriter& writer_;
    std::vector<Watched> watched_;
    std::vector<std::uint64_t> sizes_; ///< By storage, as the file has them so far.
    std::uint64_t bytes_ = 0;          ///< When it last looked.
    std::uint64_t added_ = 0;          ///< Since then.
};

} // namespace fusescope
