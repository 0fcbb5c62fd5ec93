// Does to a graph all that the commands do, for tests and fuzzers that look for crashes.
#pragma once

#include "graph/core/graph.h"

namespace fusescope::testing {

/// The payloads of a recording's chunks, joined, and a whole file of this version made from such records.
std::string recordsOf(std::string_view file);
std::string fileOf(std::string_view records, std::uint32_t version);

/// Returns the number of bytes that the exports and reports came to.
std::size_t exercise(const std::shared_ptr<const Graph>& graph);

} // namespace fusescope::testing
