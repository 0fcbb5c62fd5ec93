// The two functions that libtorch calls around every op, nested ones included, on every thread.
#pragma once

#include <cstdint>

namespace fusescope {

/// From now on they tell Capture::active() of ops. Returns the handle for at::removeCallback.
std::uint64_t addOpCallbacks();

} // namespace fusescope
