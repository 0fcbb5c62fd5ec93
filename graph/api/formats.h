// The table of what a recording can be exported as. The command line, the window and Python all read it.
#pragma once

#include "graph/core/files.h"
#include "graph/export/tour.h"
#include "graph/layout/page.h"

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace fusescope {

using Warn = std::function<void(const std::string& message)>;

/// What is exported.
struct Subject {
    const Graph& recording;
    const Page* page = nullptr; ///< Only for the formats that are pictures.
    const Tour* tour = nullptr; ///< Only for a tour.
    Warn warn;
};

/// The formats that only Qt can write.
enum class Painted : std::uint8_t { No, Png, Pdf };
/// Returns the file's bytes. Programs without Qt have no painter.
using Painter = std::function<std::string(Painted format, const Page& page, const Warn& warn)>;

struct Format {
    enum class Shows : std::uint8_t {
        Recording, ///< All of it, whatever is drawn.
        Tour,      ///< A picture, and one of each layer besides.
        Picture,
        Pictures, ///< One, or two side by side, as for a diff.
    };

    std::string_view title;                 ///< In the window's list.
    std::vector<std::string_view> suffixes; ///< In lower case, the usual one first.
    Shows shows = Shows::Recording;
    void (*write)(Output& out, const Subject& subject) = nullptr; ///< Null if it is painted.
    Painted painted = Painted::No;
    bool isTrace = false;

    [[nodiscard]] bool isPicture() const { return shows != Shows::Recording; }
    [[nodiscard]] bool showsOnePicture() const { return isPicture() && shows != Shows::Pictures; }
};

std::span<const Format> allFormats();
/// By the suffix, which a trace shares with the JSON export. Throws UsageError for one that is unknown.
const Format& formatOf(std::string_view path, bool isTrace = false);
/// ".svg, .png or .pdf": the formats that show at least this much.
std::string suffixesText(Format::Shows least = Format::Shows::Recording);

constexpr const char* howToGetApp =
    "To get the app, with its window, PNG and PDF, clone fusescope's repository and start ./run there.";

/// Throws Error for a painted format without a painter.
void requirePainter(const Format& format, const Painter& paint);
void writeAs(Output& out, const Format& format, const Subject& subject, const Painter& paint);

} // namespace fusescope
