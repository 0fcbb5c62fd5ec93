// The one exception that reaches users: what went wrong, and what to do about it.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace fusescope {

class Error : public std::runtime_error {
public:
    Error(std::string cause, std::string nextStep)
        : std::runtime_error(nextStep.empty() ? cause : cause + "\n" + nextStep), cause_(std::move(cause)),
          nextStep_(std::move(nextStep)) {}

    [[nodiscard]] const std::string& cause() const { return cause_; }
    [[nodiscard]] const std::string& nextStep() const { return nextStep_; }

private:
    std::string cause_;
    std::string nextStep_;
};

/// An option that is malformed or does not apply, as opposed to a model or file that failed.
class UsageError : public Error {
public:
    using Error::Error;
};

/// Thrown by long work once it has been asked to stop.
class Stopped : public std::runtime_error {
public:
    Stopped() : std::runtime_error("Stopped.") {}
};

} // namespace fusescope
