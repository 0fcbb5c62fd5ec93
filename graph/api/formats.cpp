#include "graph/api/formats.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/export/csv.h"
#include "graph/export/dot.h"
#include "graph/export/html.h"
#include "graph/export/json.h"
#include "graph/export/svg.h"
#include "graph/export/trace.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

std::span<const Format> allFormats() {
    using enum Format::Shows;
    static const std::vector<Format> formats{
        {"SVG", {".svg"}, Pictures, [](Output& out, const Subject& it) { writeSvg(out, *it.page); }},
        {"PNG", {".png"}, Pictures, nullptr, Painted::Png},
        {"PDF", {".pdf"}, Pictures, nullptr, Painted::Pdf},
        {"A web page to explore",
         {".html", ".htm"},
         Tour,
         [](Output& out, const Subject& it) {
             if (const std::string leftOut = writeHtml(out, *it.tour); !leftOut.empty()) {
                 it.warn(leftOut);
             }
         }},
        {"Graphviz",
         {".dot", ".gv"},
         Picture,
         [](Output& out, const Subject& it) { writeDot(out, *it.page); }},
        {"The whole recording",
         {".json"},
         Recording,
         [](Output& out, const Subject& it) { writeJson(out, it.recording); }},
        {"Costs of all layers and ops",
         {".csv"},
         Recording,
         [](Output& out, const Subject& it) { writeCsv(out, it.recording); }},
        {"A trace for Perfetto",
         {".json"},
         Recording,
         [](Output& out, const Subject& it) { writeTrace(out, it.recording); },
         Painted::No,
         true},
    };
    return formats;
}

const Format& formatOf(std::string_view path, bool isTrace) {
    const std::string suffix = lowered(std::filesystem::path(path).extension().string());
    for (const Format& format : allFormats()) {
        if (std::ranges::count(format.suffixes, suffix) > 0 && format.isTrace == isTrace) {
            return format;
        }
    }
    if (isTrace) {
        throw UsageError(fmt::format("A trace is JSON, and {} is not named so.", path),
                         "End the name with .json.");
    }
    throw UsageError(fmt::format("Cannot tell a format from the name {}.", path),
                     fmt::format("End it with {}.", suffixesText()));
}

std::string suffixesText(Format::Shows least) {
    std::vector<std::string> suffixes;
    for (const Format& format : allFormats()) {
        if (format.shows >= least && !format.isTrace) {
            suffixes.emplace_back(format.suffixes.front());
        }
    }
    return join({suffixes.begin(), suffixes.end() - 1}, ", ") + " or " + suffixes.back();
}

void requirePainter(const Format& format, const Painter& paint) {
    if (format.write == nullptr && !paint) {
        throw Error(
            fmt::format("{} needs the fusescope app, and this is the pip package alone.", format.title),
            std::string("Export .svg or .html instead. ") + howToGetApp);
    }
}

void writeAs(Output& out, const Format& format, const Subject& subject, const Painter& paint) {
    requirePainter(format, paint);
    if (format.write != nullptr) {
        format.write(out, subject);
    } else {
        out += paint(format.painted, *subject.page, subject.warn);
    }
}

} // namespace fusescope
