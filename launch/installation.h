// Where the rest of the running fusescope is.
#pragma once

#include "graph/api/layout_helper.h"

#include <filesystem>

namespace fusescope {

struct Installation {
    std::filesystem::path python;  ///< Runs models, unless --python names another.
    std::filesystem::path package; ///< The folder of the Python package.
    CommandLine layout;
    std::filesystem::path nativeWorker; ///< Empty if Python records the examples and TorchScript too.
    /// `python` is of the environment that ./run made, which nobody has activated.
    bool isPrivate = false;
};

/// The app's, as built or as installed. pip's program puts its own here before anything reads it.
Installation& installation();

} // namespace fusescope
