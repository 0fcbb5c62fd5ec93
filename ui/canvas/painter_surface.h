// Draws a scene's primitives with a QPainter: for the window, PNG and PDF.
#pragma once

#include "graph/layout/drawing.h"

#include <QFont>
#include <QPainter>

#include <map>

namespace fusescope {

QColor toQt(Colour colour);
QFont diagramQFont(Font font, double magnification, const std::string& family = {});

class PainterSurface : public Surface {
public:
    /// Maps the viewport's area onto the device, from its corner.
    PainterSurface(QPainter& painter, const Viewport& viewport, std::string family);

    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override;
    void path(const Path& path, Point origin, const Stroke& stroke) override;
    void triangle(const std::array<Point, 3>& corners, Colour fill) override;
    void text(const TextRun& run, Point origin, Colour colour) override;

private:
    [[nodiscard]] QPointF map(Point point) const;
    void addCurve(QPainterPath& shape, const std::array<Point, 4>& points) const;
    [[nodiscard]] QPen penFor(const Stroke& stroke) const;

    QPainter& painter_;
    Viewport viewport_;
    std::string family_; ///< Empty for the diagram font.
    std::map<std::pair<double, bool>, QFont> fonts_;
};

} // namespace fusescope
