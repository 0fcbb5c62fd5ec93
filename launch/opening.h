// From a request to a graph. The window and the command line both come through here.
#pragma once

#include "graph/core/graph.h"
#include "launch/worker.h"

namespace fusescope {

struct Opened {
    Source source;
    Request request;
    std::string bytes; ///< Of the .fsr file.
    std::shared_ptr<const Graph> graph;
    std::optional<Error> failure; ///< Why the pass is partial, if it is.

    [[nodiscard]] bool wasRecordedNow() const { return source.kind != Source::Kind::Recording; }
};

/// Reads a recording, or records a model. Throws Error or Stopped.
Opened openSource(const Request& request, const Progress& progress);

} // namespace fusescope
