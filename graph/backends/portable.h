// Plain aten ops, which take any dtype and device, and fuse nothing.
#pragma once

#include "graph/backends/backend.h"

namespace fusescope {

extern const Backend portableBackend;

} // namespace fusescope
