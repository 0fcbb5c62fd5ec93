// A process that we start, and a folder that we make. Neither outlives us.
#pragma once

#include "graph/api/layout_helper.h"
#include "launch/guardian.h"

#include <filesystem>
#include <map>

namespace fusescope {

/// Empty if it is not set.
std::string environmentVariable(const char* name);

/// It has a process group of its own, and no input.
class Child {
public:
    /// `changes` are made to our environment. Throws std::system_error if the program cannot be started.
    explicit Child(CommandLine command, const std::filesystem::path& folder = {},
                   const std::map<std::string, std::string>& changes = {});
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    /// Kills it, with any processes that it started.
    ~Child();

    /// Waits a moment, and returns what it has printed since the last call.
    std::string poll();
    /// As waitpid gives it, once poll() has seen it end.
    [[nodiscard]] std::optional<int> status() const { return status_; }

private:
    void end();

    pid_t process_ = 0;
    int output_ = -1;
    std::optional<int> status_;
    std::optional<Guardian> guardian_;
};

/// A new folder, which is removed with all that is in it.
class TemporaryFolder {
public:
    /// Throws Error.
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
    std::optional<Guardian> guardian_;
};

} // namespace fusescope
