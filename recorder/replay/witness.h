// Notices that a weight has changed since something was folded from it, without reading all of it.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace fusescope {

/// It keeps no tensor alive.
class Witness {
public:
    /// A storage and an offset in it. Unlike the data's address, it outlasts a move to shared memory.
    using Place = std::pair<const c10::StorageImpl*, std::int64_t>;
    static Place placeOf(const at::Tensor& tensor);

    explicit Witness(const std::vector<at::Tensor>& tensors);

    /// Whether these are on the same memory as then, which no op has written to. A write through `.data`, or
    /// a batch norm's to its statistics, leaves no mark, so a few entries of each are compared too.
    [[nodiscard]] bool holds(const std::vector<at::Tensor>& tensors) const;
    /// Whether the memory of one has been freed, so that it can never hold again.
    [[nodiscard]] bool isExpired() const;

private:
    struct Mark {
        Place place;
        std::int64_t version = 0;
        bool operator==(const Mark&) const = default;
    };
    struct Sight {
        std::vector<Mark> marks;
        std::string sample;
        bool operator==(const Sight&) const = default;
    };

    static Sight sightOf(const std::vector<at::Tensor>& tensors);

    Sight sight_;
    std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> storages_;
};

} // namespace fusescope
