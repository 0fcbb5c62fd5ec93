// The Graphviz engine, kept in a helper process that can be killed.
#pragma once

#include "graph/layout/engine.h"

#include <sys/types.h>

#include <chrono>
#include <stop_token>

namespace fusescope {

/// A program with its arguments.
using CommandLine = std::vector<std::string>;

/// Starts the helper when it is first needed, and again after a crash or a hang. Use it on one thread.
class LayoutHelper : public Engine {
public:
    LayoutHelper(CommandLine program, std::stop_token stop,
                 std::chrono::milliseconds patience = std::chrono::seconds(5));
    LayoutHelper(const LayoutHelper&) = delete;
    LayoutHelper& operator=(const LayoutHelper&) = delete;
    ~LayoutHelper() override;

    std::optional<std::vector<double>> place(const LayeredGraph& graph) override;

private:
    bool start();
    /// Sends a line, and returns the line that answers it. Nothing if the helper ends or takes too long.
    std::optional<std::string> ask(std::string_view line);
    void end();

    CommandLine program_;
    std::stop_token stop_;
    std::chrono::milliseconds patience_;
    pid_t process_ = 0;
    int socket_ = -1; ///< To its standard input and output.
    int failures_ = 0;
};

} // namespace fusescope
