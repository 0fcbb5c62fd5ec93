// The folder through which the app and a worker talk, which keeps them away from whatever a model prints.
#pragma once

#include "graph/core/files.h"
#include "graph/protocol/messages.h"

#include <filesystem>
#include <functional>

namespace fusescope {

using StageListener = std::function<void(const std::string& stage)>;

class Mailbox {
public:
    explicit Mailbox(const std::filesystem::path& folder);

    // The app's side.

    /// It forgets what an earlier worker reported.
    void post(const WorkOrder& order);
    /// Passes on the stages that were reported since the last call, and keeps an error.
    void poll(const StageListener& listener);
    [[nodiscard]] const std::optional<Error>& error() const { return error_; }
    [[nodiscard]] FileSet filesRead() const;

    // The worker's side.

    [[nodiscard]] WorkOrder order() const;
    void reportStage(const std::string& stage) const;
    void reportFilesRead(const std::vector<std::string>& paths) const;
    /// Says why the order cannot be carried out.
    void reportError(const Error& error) const;

    const std::filesystem::path events;    ///< A line of JSON for each report.
    const std::filesystem::path recording; ///< The pass so far.
    const std::filesystem::path expected;  ///< For a proof: the recording that the model must still match.
    const std::filesystem::path proof;     ///< What `fuse --json` prints.
    const std::filesystem::path fusedModel;

private:
    std::filesystem::path order_;
    std::filesystem::path filesRead_; ///< Paths, which need not be UTF-8, each followed by a zero byte.
    std::size_t eventsRead_ = 0;      ///< In bytes.
    std::optional<Error> error_;
};

} // namespace fusescope
