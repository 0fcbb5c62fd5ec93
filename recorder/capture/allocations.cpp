#include "recorder/capture/allocations.h"

#include <algorithm>
#include <ranges>

namespace fusescope {
namespace {

AllocationMeter*& currentMeter() {
    thread_local AllocationMeter* meter = nullptr; // NOLINT(*-avoid-non-const-global-variables)
    return meter;
}

/// Storages keep a pointer to their allocator, and blocks to their deleter, so there is one, and it is never
/// destroyed.
struct MeteredAllocator final : c10::Allocator {
    static MeteredAllocator& instance() {
        static auto* const only = new MeteredAllocator; // NOLINT(*-avoid-non-const-global-variables)
        return *only;
    }

    static void release(void* block) {
        if (AllocationMeter* meter = currentMeter()) {
            meter->remove(block);
        }
        instance().usual->raw_deallocate(block);
    }

    c10::DataPtr allocate(std::size_t bytes) override {
        c10::DataPtr block = usual->allocate(bytes);
        if (AllocationMeter* meter = currentMeter();
            meter != nullptr && block.compare_exchange_deleter(usual->raw_deleter(), release)) {
            meter->add(block.get(), bytes);
        }
        return block;
    }
    [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
    void copy_data(void* to, const void* from, std::size_t bytes) const override {
        usual->copy_data(to, from, bytes);
    }

    c10::Allocator* const usual = c10::GetAllocator(c10::kCPU);
};

} // namespace

AllocationWatch::AllocationWatch() : usual_(c10::GetAllocator(c10::kCPU)) {
    if (MeteredAllocator& metered = MeteredAllocator::instance();
        metered.usual == usual_ && usual_->raw_deleter() != nullptr) {
        c10::SetAllocator(c10::kCPU, &metered);
    }
}

AllocationWatch::~AllocationWatch() {
    c10::SetAllocator(c10::kCPU, usual_);
}

AllocationMeter::AllocationMeter() {
    currentMeter() = this;
}

AllocationMeter::~AllocationMeter() {
    currentMeter() = nullptr;
}

void AllocationMeter::add(const void* block, std::size_t bytes) {
    blocks_.emplace_back(block, bytes);
    most_ = std::max(most_, bytes_ += bytes);
}

void AllocationMeter::remove(const void* block) {
    const auto found = std::ranges::find_if(blocks_ | std::views::reverse,
                                            [&](const auto& each) { return each.first == block; });
    if (found != blocks_.rend()) {
        bytes_ -= found->second;
        blocks_.erase(std::next(found).base());
    }
}

} // namespace fusescope
