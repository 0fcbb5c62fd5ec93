// Reads the paths and the inputs of a Request, as the user typed them.
#pragma once

#include "graph/protocol/messages.h"

#include <optional>

namespace fusescope {

/// The same request with absolute paths, so that it can be stored. Its `python` stays only if `withPython`.
Request portable(Request request, bool withPython);

/// Throws UsageError for a malformed --init, --kwarg, --compile-option or --device.
void checkSettings(const Request& request);

/// Reads "[NAME=]SHAPE[:DTYPE]" or "[NAME=]FILE". Throws UsageError, or Error for a missing file.
InputSpec parseInput(const std::string& text);

} // namespace fusescope
