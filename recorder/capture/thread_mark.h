// Tells the threads that work for this one from all others.
#pragma once

#include <cstdint>
#include <thread>

namespace fusescope {

/// torch hands a thread's own RecordFunction callbacks on to the work that it launches. This is one that
/// never runs.
class ThreadMark {
public:
    void set();
    /// On another thread than `set`, the callback stays, and marks nothing.
    void clear();
    [[nodiscard]] bool isOnThisThread() const;

private:
    std::uint64_t callback_ = 0;
    std::thread::id thread_;
};

} // namespace fusescope
