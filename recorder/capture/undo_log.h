// Puts back the memory that a pass changed: buffers, inputs, parameters, caches, and generators that it
// named.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <unordered_map>

namespace fusescope {

/// A storage is copied just before its first write, so a pass that writes nothing costs nothing.
class UndoLog {
public:
    /// Saves all of its storage.
    void save(const at::Tensor& tensor);
    /// For a tensor from before the pass that has no storage of its own: a sparse or an mkldnn one.
    void watch(const at::Tensor& tensor);
    /// Saves the watched tensors that a write to this one reaches, and returns whether there were any.
    bool saveWatched(const at::Tensor& written);
    /// Saves its state, unless it has been saved.
    void save(const at::Generator& generator);
    void restore();

private:
    struct Saved {
        c10::Storage storage;
        at::Tensor bytes;
    };
    /// A tensor, and one that holds what it was.
    using Before = std::pair<at::Tensor, at::Tensor>;

    std::unordered_map<const c10::StorageImpl*, Saved> saved_;
    std::unordered_multimap<std::uintptr_t, at::Tensor> watched_; ///< By each piece of their memory.
    std::vector<Before> looks_;    ///< A write to a sparse tensor may resize its parts, or replace them.
    std::vector<Before> contents_; ///< Of mkldnn tensors.
    std::vector<std::pair<at::Generator, at::Tensor>> generators_;
};

} // namespace fusescope
