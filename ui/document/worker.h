// Runs a model in a process of its own, so that one that crashes, hangs, prints or exits costs only that.
#pragma once

#include "ui/document/request.h"
#include "ui/document/source.h"

#include <functional>
#include <stop_token>

namespace fusescope {

/// Called on the thread that does the work.
struct Progress {
    std::function<void(const std::string&)> stage;
    std::function<void(const std::string&)> output; ///< What the model prints.
    std::stop_token stop;
};

/// Returns the bytes of the recording, which is partial if the pass failed or its worker died. Throws
/// Error if the pass never began, and Stopped if asked to stop.
std::string recordInWorker(const Source& source, const Request& request, const Progress& progress);

} // namespace fusescope
