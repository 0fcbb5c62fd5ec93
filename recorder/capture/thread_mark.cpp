#include "recorder/capture/thread_mark.h"

#include <ATen/record_function.h>

#include <algorithm>

namespace fusescope {

void ThreadMark::set() {
    thread_ = std::this_thread::get_id();
    callback_ = at::addThreadLocalCallback(
        at::RecordFunctionCallback(nullptr).scopes({at::RecordScope::STATIC_RUNTIME_MODEL}));
}

void ThreadMark::clear() {
    if (thread_ == std::this_thread::get_id() && isOnThisThread()) {
        at::removeCallback(callback_);
    }
    callback_ = 0;
}

bool ThreadMark::isOnThisThread() const {
    return std::ranges::any_of(at::get_record_function_tls_().sorted_tls_callbacks_,
                               [&](const auto& entry) { return entry.handle_ == callback_; });
}

} // namespace fusescope
