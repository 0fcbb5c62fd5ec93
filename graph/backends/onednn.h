// oneDNN's convolutions and linear layers with post-ops, as torch offers them on the CPU.
#pragma once

#include "graph/backends/backend.h"

namespace fusescope {

extern const Backend oneDnnBackend;

} // namespace fusescope
