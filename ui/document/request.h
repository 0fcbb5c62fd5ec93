// What the user asked to open, and how: the model options of the command line and the record dialog.
#pragma once

#include "graph/core/error.h"
#include "graph/core/nodes.h"

#include <optional>

namespace fusescope {

struct Request {
    std::string source; ///< A model or a recording.
    std::vector<std::string> inputs;
    std::vector<std::string> dims;
    std::string weights;
    std::string device = "cpu";
    std::uint64_t seed = 0;
    double timeout = 0; ///< In seconds; 0 for none.
    std::optional<bool> training;
    std::string python;
    bool pretrained = false;
    bool fastPath = true;
    bool trust = false;
    bool statistics = false;
    std::uint32_t repeat = 0; ///< Further passes, whose median times are kept.
    std::string folder;       ///< Where the model runs, if not in the current folder.
};

/// The key of the fact that says how a recording was made, so that it can be made again.
constexpr const char* requestFact = "request";

/// As JSON, with absolute paths. `trust` is never kept, and `python` only if `withPython`.
std::string storedRequest(Request request, bool withPython);
/// Nothing if the text is not that.
std::optional<Request> restoredRequest(const std::string& text);

/// One `--input`: a shape, or a file.
struct InputSpec {
    std::string name;
    Shape shape;
    std::string dtype; ///< As torch spells it; empty if none was given.
    std::string file;
};

/// Reads "[NAME=]SHAPE[:DTYPE]" or "[NAME=]FILE". Throws UsageError, or Error for a missing file.
InputSpec parseInput(const std::string& text);

} // namespace fusescope
