// Finds a model that has moved along with its recording.
#pragma once

#include "graph/protocol/messages.h"

#include <filesystem>

namespace fusescope {

/// `stored` with its paths as they are now. It is unchanged if its files are still in their places, or are
/// not near `recording`.
Request followMove(Request stored, const std::filesystem::path& recording);

} // namespace fusescope
