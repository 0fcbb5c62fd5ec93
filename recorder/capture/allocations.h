// Counts what an op takes from the CPU's allocator, so that the scratch space of libraries such as oneDNN is
// seen.
#pragma once

#include <c10/core/Allocator.h>

namespace fusescope {

/// While it lives, allocations on the CPU go through an allocator that hands them on to torch's, and tells
/// the meters.
class AllocationWatch {
public:
    AllocationWatch();
    AllocationWatch(const AllocationWatch&) = delete;
    AllocationWatch& operator=(const AllocationWatch&) = delete;
    ~AllocationWatch();

private:
    c10::Allocator* usual_;
};

/// Counts what this thread allocates while it lives.
class AllocationMeter {
public:
    AllocationMeter();
    AllocationMeter(const AllocationMeter&) = delete;
    AllocationMeter& operator=(const AllocationMeter&) = delete;
    ~AllocationMeter();

    void add(const void* block, std::size_t bytes);
    void remove(const void* block);
    /// How far above what it holds now it has been.
    [[nodiscard]] std::uint64_t scratch() const { return most_ - bytes_; }

private:
    std::vector<std::pair<const void*, std::size_t>> blocks_;
    std::uint64_t bytes_ = 0;
    std::uint64_t most_ = 0;
};

} // namespace fusescope
