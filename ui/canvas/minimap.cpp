#include "ui/canvas/minimap.h"

#include "ui/canvas/painter_surface.h"
#include "ui/canvas/picture_widget.h"

#include <QMouseEvent>

namespace fusescope {
namespace {

constexpr double longSide = 170;
constexpr double shortSide = 56; ///< A longer picture is stretched across to this.

} // namespace

Minimap::Minimap(PictureWidget& canvas) : QWidget(&canvas), canvas_(canvas) {
    setAccessibleName(tr("Minimap"));
    setCursor(Qt::PointingHandCursor);
}

void Minimap::place() {
    const Rect& bounds = canvas_.picture()->scene.bounds();
    const double scale = std::min(longSide / std::max(bounds.height, 1.0),
                                  canvas_.width() / 7.0 / std::max(bounds.width, 1.0));
    const QSize size =
        QSizeF(std::max(shortSide, bounds.width * scale), std::max(shortSide, bounds.height * scale))
            .toSize();
    setGeometry({{canvas_.width() - size.width() - 8, 8}, size});
    update();
}

void Minimap::render() {
    const Scene& scene = canvas_.picture()->scene;
    const Theme theme = canvas_.theme();
    image_ = QImage(size() * devicePixelRatio(), QImage::Format_RGB32);
    image_.fill(toQt(theme.background));
    const double across = image_.width() / scene.bounds().width;
    const double down = image_.height() / scene.bounds().height;
    const Viewport viewport{scene.bounds(), std::min({across, down, 0.25})};
    QPainter painter(&image_);
    painter.scale(across / viewport.scale, down / viewport.scale);
    PainterSurface surface(painter, viewport, theme.font);
    drawScene(scene, theme, surface, viewport, {.boxesOnly = true});
    drawn_ = canvas_.picture();
    background_ = theme.background;
}

void Minimap::paintEvent(QPaintEvent* /*event*/) {
    if (!canvas_.picture()) {
        return;
    }
    if (drawn_.lock() != canvas_.picture() || background_ != canvas_.theme().background) {
        render();
    }
    const Rect& bounds = canvas_.picture()->scene.bounds();
    const Rect area = canvas_.viewport().area;
    const QRectF seen(area.x / bounds.width * width(), area.y / bounds.height * height(),
                      area.width / bounds.width * width(), area.height / bounds.height * height());
    QColor accent = palette().color(QPalette::Active, QPalette::Highlight);
    QPainter painter(this);
    painter.drawImage(rect(), image_);
    painter.setPen(palette().color(QPalette::Mid));
    painter.drawRect(rect().adjusted(0, 0, -1, -1));
    painter.setPen(accent);
    accent.setAlpha(45);
    painter.setBrush(accent);
    painter.drawRect(seen.adjusted(-1, -1, 1, 1) & QRectF(rect().adjusted(0, 0, -1, -1)));
}

void Minimap::mousePressEvent(QMouseEvent* event) {
    mouseMoveEvent(event);
}

void Minimap::mouseMoveEvent(QMouseEvent* event) {
    if (event->buttons().testFlag(Qt::LeftButton) && canvas_.picture()) {
        const Rect& bounds = canvas_.picture()->scene.bounds();
        canvas_.centreOn({event->position().x() / width() * bounds.width,
                          event->position().y() / height() * bounds.height});
    }
}

} // namespace fusescope
