// Runs a model in a process of its own, so that one that crashes, hangs, prints or exits costs only that.
#pragma once

#include "graph/protocol/mailbox.h"
#include "launch/child.h"
#include "launch/request.h"
#include "launch/source.h"

#include <filesystem>
#include <functional>
#include <stop_token>

namespace fusescope {

/// Called on the thread that does the work.
struct Progress {
    std::function<void(const std::string&)> stage;
    std::function<void(const std::string&)> output; ///< What the model prints.
    std::stop_token stop;
};

/// One run of a worker, with the folder that it leaves its results in.
class Worker {
public:
    /// With `proof`, it verifies the model's fusions instead of recording it. Throws Error if the options do
    /// not fit the source.
    Worker(const Source& source, const Request& request, std::optional<ProofRequest> proof = std::nullopt);

    /// Waits for it to end. Throws Error if it refuses the order, and Stopped if asked to stop.
    void run(const Progress& progress);

    [[nodiscard]] const Mailbox& mailbox() const { return mailbox_; }
    /// After run(): why it ended, for when it left its results unfinished.
    [[nodiscard]] const Error& death() const { return *death_; }
    /// After run(): whether it crashed, was killed or timed out.
    [[nodiscard]] bool wasCutShort() const { return wasCutShort_; }

private:
    void runIn(bool inPython, const Progress& progress);

    WorkOrder order_;
    TemporaryFolder folder_;
    Mailbox mailbox_;
    std::optional<Error> death_;
    bool wasCutShort_ = false;
};

/// Returns the bytes of the recording, which is partial if the pass failed or its worker died. Throws
/// Error if the pass never began or the worker died in what was asked for after it, and Stopped if asked to
/// stop.
std::string recordInWorker(const Source& source, const Request& request, const Progress& progress);

} // namespace fusescope
