// The one exception that reaches users: what went wrong, and what to do about it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace fusescope {

/// What kind of step would help. Programs go by this, never by the wording.
enum class ErrorCode : std::uint8_t {
    Failed,  ///< One outside fusescope, such as mending the model or the file.
    Usage,   ///< Correcting an option that is malformed or does not apply.
    Options, ///< Opening the model with other options, or naming another model in the file.
    Inputs,  ///< Giving the model inputs, or ones that fit it.
};

/// As Python and the workers spell them.
constexpr auto errorCodeNames = std::to_array<std::string_view>({"failed", "usage", "options", "inputs"});

inline std::string_view codeName(ErrorCode code) {
    return errorCodeNames.at(static_cast<std::size_t>(code));
}

inline ErrorCode errorCodeNamed(std::string_view name) {
    const auto* found = std::ranges::find(errorCodeNames, name);
    return found == errorCodeNames.end() ? ErrorCode::Failed
                                         : static_cast<ErrorCode>(found - errorCodeNames.begin());
}

class Error : public std::runtime_error {
public:
    Error(std::string cause, std::string nextStep, ErrorCode code = ErrorCode::Failed)
        : std::runtime_error(nextStep.empty() ? cause : cause + "\n" + nextStep), cause_(std::move(cause)),
          nextStep_(std::move(nextStep)), code_(code) {}

    [[nodiscard]] const std::string& cause() const { return cause_; }
    [[nodiscard]] const std::string& nextStep() const { return nextStep_; }
    [[nodiscard]] ErrorCode code() const { return code_; }

private:
    std::string cause_;
    std::string nextStep_;
    ErrorCode code_;
};

/// An option that is malformed or does not apply, as opposed to a model or file that failed.
class UsageError : public Error {
public:
    UsageError(std::string cause, std::string nextStep)
        : Error(std::move(cause), std::move(nextStep), ErrorCode::Usage) {}
};

/// Thrown by long work once it has been asked to stop.
class Stopped : public std::runtime_error {
public:
    Stopped() : std::runtime_error("Stopped.") {}
};

} // namespace fusescope
