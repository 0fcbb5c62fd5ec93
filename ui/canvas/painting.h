// Paints a page with Qt, as an image, PNG or PDF.
#pragma once

#include "graph/api/formats.h"

#include <QImage>

namespace fusescope {

/// The page at twice its size, or smaller so as to fit within `most`.
QImage renderPage(const Page& page, QSize most);

/// The app's Painter. It needs a QGuiApplication.
std::string paintFile(Painted format, const Page& page, const Warn& warn);

} // namespace fusescope
