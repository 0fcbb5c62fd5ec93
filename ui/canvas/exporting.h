// Writes a recording or its picture in the format that a file name asks for.
#pragma once

#include "graph/layout/page.h"

#include <QImage>

#include <filesystem>

namespace fusescope {

enum class Format : std::uint8_t { Svg, Dot, Png, Pdf, Json, Csv };

/// By the suffix. Throws UsageError for one that is unknown.
Format formatOf(const std::filesystem::path& path);

/// The page at twice its size, or smaller so as to fit within `most`.
QImage renderPage(const Page& page, QSize most);

/// Writes the file whole or not at all. `page` is asked for only by the formats that are pictures,
/// of which PNG and PDF need a QGuiApplication. Returns a warning, or an empty string.
std::string exportTo(const std::filesystem::path& path, const Graph& recording,
                     const std::function<Page()>& page);

} // namespace fusescope
