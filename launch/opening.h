// From a request to a graph. The window and the command line both come through here.
#pragma once

#include "graph/core/graph.h"
#include "launch/worker.h"
#include <array>

namespace fusescope {

struct Opened {
    Source source;
    Request request;
    std::string bytes; ///< Of the .fsr file.
    std::shared_ptr<const Graph> graph;
    std::optional<Error> failure; ///< Why the pass is partial, if it is.

    [[nodiscard]] bool wasRecordedNow() const { return source.kind != Source::Kind::Recording; }
};

/// Reads a recording, or records a model. Throws Error or Stopped. If the graph does not fit in memory,
/// `rescue` is given the bytes first.
Opened openSource(const Request& request, const Progress& progress,
                  const std::function<void(std::string_view)>& rescue = {});

/// Runs two models on the first one's inputs, from the same random state, and keeps sketches of their values.
/// A recording serves if it has them.
std::array<Opened, 2> openWithValues(std::array<Request, 2> requests, const Progress& progress);

} // namespace fusescope
