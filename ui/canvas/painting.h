// Paints a page with Qt, as an image, PNG or PDF.
#pragma once

#include "graph/api/formats.h"

#include <QImage>

namespace fusescope {

/// The page at twice its size, or smaller so as to fit within `most`.
QImage renderPage(const Page& page, QSize most);

/// As wide as `width` if its labels can then be read, and otherwise wider. A very large one is cut off.
QImage renderPreview(const Page& page, int width, double pixelRatio);

/// Scenes with an arrow between them, within `width`: side by side if they can then be read, or else in a
/// column.
QImage renderSequence(std::span<const Scene> scenes, const Theme& theme, int width, double pixelRatio);

/// The app's Painter. It needs a QGuiApplication.
std::string paintFile(Painted format, const Page& page, const Warn& warn);

} // namespace fusescope
