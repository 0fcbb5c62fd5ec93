// What the subcommands share:  Ctrl+C, messages, and opening a source.
#pragma once

#include "graph/core/files.h"
#include "launch/opening.h"

namespace fusescope {

/// From now on, a signal that ends the program leaves no half-written file.
void endCleanlyOnSignals();

/// While it lives, Ctrl+C stops the worker and removes its files instead of killing us at once.
class Interruption {
public:
    Interruption();
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;
    ~Interruption();

    /// Stages go to standard error if that is a terminal, and what the model prints goes there always.
    const Progress progress;
};

void warn(const std::string& message);
void printError(const Error& error);
/// To standard output. Throws Error if that fails.
void print(const Writer& write);

Opened openInTerminal(const Request& request, const std::function<void(std::string_view)>& rescue = {});
std::array<Opened, 2> openWithValuesInTerminal(const std::array<Request, 2>& requests);
/// A pass that failed just now is an error. One that failed before it was saved is a warning.
int statusOf(const Opened& opened);

} // namespace fusescope
