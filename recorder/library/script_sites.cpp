#include "recorder/library/script_sites.h"

#include "recorder/capture/capture.h"

#include <torch/csrc/jit/frontend/source_range.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <charconv>
#include <ranges>

namespace fusescope {
namespace {

/// The file was written on another machine, so torch's folder is told by its name.
bool isInsideTorch(std::string file) {
    std::ranges::replace(file, '\\', '/');
    return file.find("-packages/torch/") != std::string::npos || file.starts_with("code/") ||
           file.starts_with('<') || file.empty();
}

/// A traced op's source is a stack trace, innermost first, of lines such as "net.py(12): forward".
std::optional<Site> fromStackTrace(std::string_view trace) {
    for (const auto part : std::views::split(trace, '\n')) {
        const std::string_view line(part.begin(), part.end());
        const std::size_t close = line.rfind("): ");
        const std::size_t open = close == std::string_view::npos ? close : line.rfind('(', close);
        if (open == std::string_view::npos) {
            return std::nullopt;
        }
        Site site{std::string(line.substr(0, open))};
        if (std::from_chars(&line[open + 1], &line[close], site.line).ptr != &line[close]) {
            return std::nullopt;
        }
        if (!isInsideTorch(site.file)) {
            return site;
        }
    }
    return std::nullopt;
}

std::optional<Site> siteOf(const torch::jit::SourceRange& serialised) {
    const torch::jit::SourceRange range = serialised.findSourceRangeThatGenerated().value_or(serialised);
    if (!range.source()) {
        return std::nullopt;
    }
    if (auto traced = fromStackTrace(range.source()->text_str().str())) {
        return traced;
    }
    const auto place = range.file_line_col();
    if (!place || isInsideTorch(std::get<0>(*place))) {
        return std::nullopt;
    }
    return Site{std::get<0>(*place), static_cast<std::uint32_t>(std::get<1>(*place))};
}

} // namespace

SiteId ScriptSites::current(Capture& capture) {
    const std::vector<torch::jit::StackEntry> stack = torch::jit::currentCallstack();
    for (const torch::jit::StackEntry& entry : stack) {
        const auto [known, isNew] = known_.try_emplace({entry.range.source(), entry.range.start()});
        if (const auto site = isNew ? siteOf(entry.range) : std::nullopt) {
            known->second = capture.site(*site);
        }
        if (known->second) {
            return known->second;
        }
    }
    return {};
}

} // namespace fusescope
