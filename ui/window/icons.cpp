#include "ui/window/icons.h"

#include <QApplication>
#include <QBuffer>
#include <QIconEngine>
#include <QImageReader>
#include <QPainter>
#include <QPalette>
#include <algorithm>
#include <array>

namespace fusescope {
namespace {

/// SVG path data on a grid of 20.
constexpr auto drawings = std::to_array<std::pair<const char*, const char*>>({
    {"open", "M2.5 15.5v-11h5l1.5 2h7v2.5M2.5 15.5l2.5-6.5h13l-2.5 6.5z"},
    {"record", "M3 10a7 7 0 1 0 14 0a7 7 0 1 0-14 0M7.5 10a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0M9 10a1 1 0 1 "
               "0 2 0a1 1 0 1 0-2 0"},
    {"save", "M3.5 3.5h10l3 3v10h-13zM6.5 3.5v4h6v-4M6.5 16.5v-5h7v5"},
    {"export", "M10 12.5v-10M6.5 6l3.5-3.5l3.5 3.5M3.5 11v5.5h13v-5.5"},
    {"back", "M16.5 10h-13M9 4.5l-5.5 5.5l5.5 5.5"},
    {"forward", "M3.5 10h13M11 4.5l5.5 5.5l-5.5 5.5"},
    {"find", "M2.5 4.5h15M2.5 9h4M2.5 13.5h4M9 11.5a3.3 3.3 0 1 0 6.6 0a3.3 3.3 0 1 0-6.6 0M14.8 14l2.7 2.7"},
    {"zoomIn", "M3 8.5a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0M12.6 12.6l4.4 4.4M6 8.5h5M8.5 6v5"},
    {"zoomOut", "M3 8.5a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0M12.6 12.6l4.4 4.4M6 8.5h5"},
    {"fit", "M3 7.5v-4.5h4.5M12.5 3h4.5v4.5M17 12.5v4.5h-4.5M7.5 17h-4.5v-4.5"},
    {"previousFusion", "M5 11.5h10v5h-10zM6 7.5l4-4l4 4"},
    {"nextFusion", "M5 3.5h10v5h-10zM6 12.5l4 4l4-4"},
    {"outlines", "M5 2.5h10q2 0 2 2v11q0 2-2 2h-10q-2 0-2-2v-11q0-2 2-2M6.5 5.5h7v3h-7zM6.5 11.5h7v3h-7z"},
    {"compiled", "M11.5 2.5l-7 8.5h5l-1 6.5l7-8.5h-5z"},
    {"fold", "M2.5 4h11v7h-11zM13.5 6.5h2v7h-11v-2.5M15.5 9h2v7h-11v-2.5"},
    {"hideViews", "M2 10q8-10 16 0q-8 10-16 0M8 10a2 2 0 1 0 4 0a2 2 0 1 0-4 0M4 16.5l12-13"},
    {"tensors", "M10 2v5M10 13v5M6 7h8a3 3 0 0 1 0 6h-8a3 3 0 0 1 0-6"},
    {"sideways", "M2 6h4.5v8h-4.5zM13.5 6h4.5v8h-4.5zM6.5 10h6M10 7.8l2.4 2.2l-2.4 2.2"},
    {"split", "M2.5 4h15v12h-15zM10 4v12"},
});

class LineIcon : public QIconEngine {
public:
    explicit LineIcon(const char* path) : path_(path) {}

    [[nodiscard]] QIconEngine* clone() const override { return new LineIcon(path_); }
    void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State state) override {
        painter->drawPixmap(rect, pixmap(rect.size() * painter->device()->devicePixelRatio(), mode, state));
    }
    QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State /*state*/) override {
        const QColor ink = QApplication::palette().color(
            mode == QIcon::Disabled ? QPalette::Disabled : QPalette::Active, QPalette::ButtonText);
        QByteArray svg =
            QString("<svg viewBox='0 0 20 20'><path d='%1' stroke='%2' stroke-width='1.4' fill='none' "
                    "stroke-linecap='round' stroke-linejoin='round'/></svg>")
                .arg(path_, ink.name())
                .toUtf8();
        QBuffer buffer(&svg);
        QImageReader reader(&buffer, "svg");
        reader.setScaledSize(size);
        return QPixmap::fromImage(reader.read());
    }

private:
    const char* path_;
};

} // namespace

QIcon iconFor(const QString& action) {
    const auto* drawing =
        std::ranges::find_if(drawings, [&](const auto& each) { return action == each.first; });
    return drawing != drawings.end() ? QIcon(new LineIcon(drawing->second)) : QIcon();
}

} // namespace fusescope
