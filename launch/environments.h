// Finds the user's Python environments by their files, and runs none of them.
#pragma once

#include <filesystem>
#include <vector>

namespace fusescope {

struct Environment {
    std::filesystem::path python;
    std::string torch; ///< Its version, such as "2.8.0+cu128".
};

/// That of the activated venv or conda environment, or else the first on the PATH, unless it is our own.
/// Empty if there is none.
std::filesystem::path activePython();

/// Those that have torch: the active one, any in `project` or the folders above, and conda's,
/// virtualenvwrapper's, Poetry's and pyenv's.
std::vector<Environment> environmentsWithTorch(const std::filesystem::path& project);

} // namespace fusescope
