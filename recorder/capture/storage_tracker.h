// Knows the history of each live storage, and what it is used for.
#pragma once

#include "recorder/capture/host.h"
#include "recorder/capture/memory.h"
#include "recorder/capture/weak_table.h"

namespace fusescope {

/// Null for a tensor without a storage.
const c10::StorageImpl* storageKey(const at::Tensor& tensor);

class StorageTracker {
public:
    /// `lifetimes` may be null.
    StorageTracker(FsrWriter& writer, Host& host, LifetimeTracker* lifetimes)
        : writer_(writer), host_(host), lifetimes_(lifetimes) {}

    [[nodiscard]] bool knows(const at::Tensor& inner) const { return memories_.contains(storageKey(inner)); }
    /// Of a tensor that wraps no other. Null if it has no storage. `predatesPass` is for one that is new
    /// here.
    std::shared_ptr<Memory> memoryOf(const at::Tensor& inner, bool predatesPass);
    /// Of any tensor: that of its first part.
    std::shared_ptr<Memory> memoryFor(const at::Tensor& tensor);
    /// Those of all its parts, which for a sparse tensor are its indices and values.
    c10::SmallVector<std::shared_ptr<Memory>, 3> memoriesFor(const at::Tensor& tensor);
    /// DLPack and `from_blob` put a new storage over another's memory. Returns what filled that one.
    [[nodiscard]] std::vector<NodeId> sourcesAtSameAddress(const Memory& memory) const;

    /// The rest does nothing without lifetimes.
    [[nodiscard]] bool tracksLifetimes() const { return lifetimes_ != nullptr; }
    /// A storage keeps the first use that it is given, unless a saved one becomes part of a gradient, as the
    /// indices of a sparse embedding do.
    void setUse(Memory& memory, Use use, NodeId saver = {});
    void setUse(const at::Tensor& tensor, Use use, NodeId saver = {});
    /// From now on, follows the lives of all its parts.
    void watch(const at::Tensor& tensor);
    void noteWrite(const Memory& memory);
    /// Call once the op has finished.
    void noteInside(NodeId op, const InnerStorages& inner, std::uint64_t scratch);

    void forgetComposites() { memories_.forgetComposites(); }

private:
    std::shared_ptr<Memory> add(WeakStorage storage, bool predatesPass);

    FsrWriter& writer_;
    Host& host_;
    LifetimeTracker* lifetimes_;
    WeakTable<c10::StorageImpl, std::shared_ptr<Memory>> memories_;
    std::size_t count_ = 0;
};

} // namespace fusescope
