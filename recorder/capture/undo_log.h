// Puts back the memory that a pass changed: buffers, inputs, parameters, caches.
#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

namespace fusescope {

/// A storage is copied just before its first write, so a pass that writes nothing costs nothing.
class UndoLog {
public:
    void save(const c10::Storage& storage);
    void restore();

private:
    struct Saved {
        c10::Storage storage;
        at::Tensor bytes;
    };
    std::unordered_map<const c10::StorageImpl*, Saved> saved_;
};

} // namespace fusescope
