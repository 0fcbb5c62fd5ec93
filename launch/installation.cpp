#include "launch/installation.h"

#include "system/linux.h"

namespace fusescope {

Installation& installation() {
    static Installation found = [] {
        const std::filesystem::path programs = runningProgram().parent_path();
        const std::filesystem::path built = programs.parent_path() / "python/fusescope";
        std::error_code ignored;
        const bool isBuild = std::filesystem::exists(built, ignored);
        return Installation{isBuild ? FUSESCOPE_PYTHON : programs / "python",
                            isBuild ? built : programs.parent_path() / FUSESCOPE_SITE / "fusescope",
                            {programs / "fusescope-layout"},
                            programs / "fusescope-worker",
                            isBuild};
    }();
    return found;
}

} // namespace fusescope
