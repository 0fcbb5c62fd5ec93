// Runs a model in a process of its own, so that one that crashes, hangs, prints or exits costs only that.
#pragma once

#include "ui/document/request.h"
#include "ui/document/source.h"

#include <QJsonObject>
#include <QTemporaryDir>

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

/// The folder through which the app and a worker talk. docs/architecture.md lists its files.
class Workshop {
public:
    /// Throws Error if the options do not fit the source.
    Workshop(const Source& source, const Request& request, const Progress& progress);

    [[nodiscard]] std::filesystem::path file(const char* name) const;
    [[nodiscard]] bool has(const char* name) const;
    /// Runs the model's worker, with `changes` laid over the request. Throws Error if it refuses the job, and
    /// Stopped if asked to stop. Returns why it would have ended, for when it left its work unfinished.
    Error run(const QJsonObject& changes = {});

private:
    const Request& request_;
    const Progress& progress_;
    QTemporaryDir folder_;
    QJsonObject job_;
    bool inPython_ = false;
};

/// Returns the bytes of the recording, which is partial if the pass failed or its worker died. Throws
/// Error if the pass never began, and Stopped if asked to stop.
std::string recordInWorker(const Source& source, const Request& request, const Progress& progress);

} // namespace fusescope
