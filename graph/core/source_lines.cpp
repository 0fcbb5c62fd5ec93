#include "graph/core/source_lines.h"

#include "graph/core/text.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace fusescope {

bool isSourceHere(const Site& site) {
    constexpr std::uintmax_t largest = 4'000'000;
    std::error_code problem;
    const std::filesystem::path file = std::filesystem::canonical(site.file, problem);
    return site.file.starts_with('/') && std::filesystem::file_size(file, problem) < largest &&
           std::ranges::count(std::array{".py", ".cpp", ".cc", ".h"}, file.extension()) > 0;
}

SourceLines linesAround(const Site& site) {
    constexpr std::size_t around = 2;
    constexpr std::size_t longest = 200;
    SourceLines found{std::max<std::size_t>(site.line, around + 1) - around, {}};
    std::ifstream file(isSourceHere(site) ? site.file : "");
    std::size_t indent = std::string::npos;
    std::string line;
    for (std::size_t number = 1; number <= site.line + around && std::getline(file, line); ++number) {
        if (number >= found.first) {
            found.lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
            indent = std::min(indent, found.lines.back().find_first_not_of(" \t"));
        }
    }
    for (std::string& each : found.lines) {
        each = printable(each.substr(std::min(indent, each.size()), longest));
    }
    return found;
}

} // namespace fusescope
