#include "ui/canvas/painting.h"

#include "ui/canvas/painter_surface.h"

#include <QBuffer>
#include <QImage>
#include <QPdfWriter>

#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr double pngScale = 2;
constexpr int longestPngSide = 30000; ///< Qt paints in 16-bit coordinates.
constexpr double mostPngPixels = 64e6;
constexpr double longestPdfSide = 14400; ///< 200 inches, the most that viewers accept.

void paint(QPaintDevice& device, const Page& page, double scale, double detail) {
    const Size size = page.size();
    QPainter painter(&device);
    PainterSurface surface(painter, {{0, 0, size.width, size.height}, scale}, page.theme.font);
    page.draw(surface, detail);
}

std::string toPng(const Page& page, const Warn& warn) {
    const Size size = page.size();
    const QImage image = renderPage(page, {longestPngSide, longestPngSide});
    if (image.height() < static_cast<int>(size.height * pngScale)) {
        warn(fmt::format("The picture is too large for a PNG, and was scaled down to {}×{} pixels{}. "
                         "Export SVG, or a smaller depth, to keep it sharp.",
                         image.width(), image.height(),
                         image.height() < size.height * smallestTextScale ? ", which leaves out its text"
                                                                          : ""));
    }
    QBuffer buffer;
    buffer.open(QIODevice::WriteOnly);
    image.save(&buffer, "PNG");
    return buffer.data().toStdString();
}

std::string toPdf(const Page& page, const Warn& warn) {
    const Size size = page.size();
    const double scale = std::min(page.paperScale(), longestPdfSide / std::max(size.width, size.height));
    if (scale < page.paperScale()) {
        warn(fmt::format(
            "The picture is too large for a PDF page, and was scaled down to {:.2g}% of its size. "
            "Export SVG, or a smaller depth, to keep its size.",
            100 * scale));
    }
    QBuffer buffer;
    buffer.open(QIODevice::WriteOnly);
    QPdfWriter writer(&buffer);
    writer.setTitle(QString::fromStdString(page.scene.view.graph->fact("model")));
    writer.setCreator("fusescope");
    // Finer than points, so that the thinnest line that is painted stays thin on a scaled-down page.
    constexpr int unitsPerPoint = 20;
    writer.setResolution(72 * unitsPerPoint);
    writer.setPageSize(
        QPageSize(QSizeF(std::ceil((size.width * scale) - 0.01), std::ceil((size.height * scale) - 0.01)),
                  QPageSize::Point, {}, QPageSize::ExactMatch));
    writer.setPageMargins({});
    paint(writer, page, scale * unitsPerPoint, 1);
    return buffer.data().toStdString();
}

} // namespace

QImage renderPage(const Page& page, QSize most) {
    const Size size = page.size();
    const double scale = std::min({pngScale, most.width() / size.width, most.height() / size.height,
                                   std::sqrt(mostPngPixels / (size.width * size.height))});
    QImage image(std::max(1, static_cast<int>(size.width * scale)),
                 std::max(1, static_cast<int>(size.height * scale)), QImage::Format_RGB32);
    image.fill(toQt(page.theme.background));
    paint(image, page, scale, scale);
    return image;
}

QImage renderPreview(const Page& page, int width, double pixelRatio) {
    const Size size = page.size();
    const double scale = std::clamp(width / size.width, 0.45, 1.0);
    QImage image((QSizeF(size.width, size.height) * scale).boundedTo({3000, 5000}).toSize() * pixelRatio,
                 QImage::Format_RGB32);
    image.fill(toQt(page.theme.background));
    paint(image, page, scale * pixelRatio, scale);
    image.setDevicePixelRatio(pixelRatio);
    return image;
}

QImage renderSequence(std::span<const Scene> scenes, const Theme& theme, int width, double pixelRatio) {
    constexpr double trim = 12; // Of a scene's own margin.
    constexpr double gap = 22;
    Size row{-gap, 1};
    Size column{1, -gap};
    for (const Scene& scene : scenes) {
        const Rect own = scene.bounds().grown(-trim);
        row = {row.width + gap + own.width, std::max(row.height, own.height)};
        column = {std::max(column.width, own.width), column.height + gap + own.height};
    }
    const bool inRow = width / row.width >= 0.68;
    const Size size = inRow ? row : column;
    const double scale = std::min(0.9, width / size.width) * pixelRatio;
    QImage image((QSizeF(size.width, size.height) * scale).toSize().expandedTo({1, 1}), QImage::Format_RGB32);
    image.fill(toQt(theme.background));
    QPainter painter(&image);
    double along = 0;
    for (const Scene& scene : scenes) {
        const Rect own = scene.bounds().grown(-trim);
        const Point corner = inRow ? Point{along, 0} : Point{(size.width - own.width) / 2, along};
        PainterSurface surface(painter, {{trim - corner.x, trim - corner.y, size.width, size.height}, scale},
                               theme.font);
        drawScene(scene, theme, surface, {scene.bounds(), 1});
        if (along > 0) {
            const Point arrow =
                inRow ? Point{trim - (gap / 2), own.centre().y} : Point{own.centre().x, trim - 5};
            surface.text({inRow ? "→" : "↓", arrow, {16, true}, Ink::Text, Align::Centre}, {}, theme.text);
        }
        along += (inRow ? own.width : own.height) + gap;
    }
    painter.end();
    image.setDevicePixelRatio(pixelRatio);
    return image;
}

std::string paintFile(Painted format, const Page& page, const Warn& warn) {
    return format == Painted::Png ? toPng(page, warn) : toPdf(page, warn);
}

} // namespace fusescope
