#include "graph/api/kept_work.h"

#include "graph/core/error.h"

namespace fusescope {

std::string workFileOf(const std::string& recording) {
    return std::filesystem::path(recording).replace_extension(".plan.json").string();
}

std::optional<PlanFile> readWork(const std::string& recording) {
    const std::string path = workFileOf(recording);
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) {
        return std::nullopt;
    }
    PlanFile work = PlanFile::parse(readFile(path), path);
    rulesNamed(work.rules); // It may be of a later version, with rules that this one lacks.
    return work;
}

void writeWork(const std::string& recording, const PlanFile& work) {
    const std::string path = workFileOf(recording);
    try {
        readWork(recording);
    } catch (const Error&) {
        writeFile(path + ".broken", readFile(path));
    }
    writeFileWith(path, [&](Output& out) { work.write(out); });
}

} // namespace fusescope
