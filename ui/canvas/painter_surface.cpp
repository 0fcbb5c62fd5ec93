#include "ui/canvas/painter_surface.h"

#include <QFontMetricsF>
#include <QPainterPath>

#include <numeric>

namespace fusescope {
namespace {

/// QFont takes whole pixel sizes, so text is set this much larger and scaled down.
constexpr double textMagnification = 4;
/// Qt's rasteriser works in 16-bit coordinates, so what reaches far outside the viewport is cut here.
constexpr double farOutside = 2000;

} // namespace

QColor toQt(Colour colour) {
    return QColor::fromRgb(colour);
}

QFont diagramQFont(Font font, double magnification, const std::string& family) {
    QFont result(QStringList{family.empty() ? diagramFont : family.c_str(), "Helvetica", "Arial"});
    result.setPixelSize(static_cast<int>(font.size * magnification));
    result.setWeight(font.bold ? QFont::DemiBold : QFont::Normal);
    result.setHintingPreference(QFont::PreferNoHinting);
    return result;
}

PainterSurface::PainterSurface(QPainter& painter, const Viewport& viewport, std::string family)
    : painter_(painter), viewport_(viewport), family_(std::move(family)) {
    painter_.setRenderHints(QPainter::Antialiasing | QPainter::TextAntialiasing);
}

QPointF PainterSurface::map(Point point) const {
    const Rect& area = viewport_.area;
    return {std::clamp((point.x - area.x) * viewport_.scale, -farOutside,
                       (area.width * viewport_.scale) + farOutside),
            std::clamp((point.y - area.y) * viewport_.scale, -farOutside,
                       (area.height * viewport_.scale) + farOutside)};
}

QPen PainterSurface::penFor(const Stroke& stroke) const {
    QPen pen(toQt(stroke.colour), std::max(stroke.width * viewport_.scale, 0.5), Qt::SolidLine, Qt::FlatCap,
             Qt::RoundJoin);
    if (stroke.dash != Dash::Solid) {
        const auto [dash, gap] = dashPattern(stroke.dash);
        pen.setDashPattern({dash, gap});
    }
    return pen;
}

void PainterSurface::rect(const Rect& rect, double radius, std::optional<Colour> fill,
                          std::optional<Stroke> stroke) {
    const QRectF shape(map(rect.corner()), map({rect.right(), rect.bottom()}));
    painter_.setPen(stroke ? penFor(*stroke) : QPen(Qt::NoPen));
    painter_.setBrush(fill ? QBrush(toQt(*fill)) : QBrush());
    if (const double pixels = radius * viewport_.scale; pixels > 1) {
        painter_.drawRoundedRect(shape, pixels, pixels);
    } else {
        painter_.drawRect(shape);
    }
}

/// Cutting off its control points would bend a curve, so a long one that may be seen is halved first.
void PainterSurface::addCurve(QPainterPath& shape, const std::array<Point, 4>& points) const {
    const auto [left, right] = std::ranges::minmax(points | std::views::transform(&Point::x));
    const auto [top, bottom] = std::ranges::minmax(points | std::views::transform(&Point::y));
    const Rect hull{left, top, right - left, bottom - top};
    const Rect kept = viewport_.area.grown(farOutside / viewport_.scale);
    if (std::max(hull.width, hull.height) * viewport_.scale < farOutside / 2 ||
        (kept.contains(hull.corner()) && kept.contains({right, bottom})) ||
        !viewport_.area.grown(farOutside / 4 / viewport_.scale).intersects(hull)) {
        shape.cubicTo(map(points[1]), map(points[2]), map(points[3]));
        return;
    }
    const auto middle = [](Point a, Point b) {
        return Point{std::midpoint(a.x, b.x), std::midpoint(a.y, b.y)};
    };
    const Point first = middle(points[0], points[1]);
    const Point centre = middle(points[1], points[2]);
    const Point last = middle(points[2], points[3]);
    const Point joint = middle(middle(first, centre), middle(centre, last));
    addCurve(shape, {points[0], first, middle(first, centre), joint});
    addCurve(shape, {joint, middle(centre, last), last, points[3]});
}

void PainterSurface::path(const Path& path, Point origin, const Stroke& stroke) {
    QPainterPath shape;
    for (Point last; const Segment& segment : path) {
        if (segment.kind == Segment::Kind::Move) {
            shape.moveTo(map(segment.to + origin));
        } else if (segment.kind == Segment::Kind::Line) {
            shape.lineTo(map(segment.to + origin));
        } else {
            addCurve(shape, {last, segment.first + origin, segment.second + origin, segment.to + origin});
        }
        last = segment.to + origin;
    }
    painter_.strokePath(shape, penFor(stroke));
}

void PainterSurface::triangle(const std::array<Point, 3>& corners, Colour fill) {
    const std::array points{map(corners[0]), map(corners[1]), map(corners[2])};
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(toQt(fill));
    painter_.drawConvexPolygon(points.data(), 3);
}

void PainterSurface::text(const TextRun& run, Point origin, Colour colour) {
    const auto [entry, isNew] = fonts_.try_emplace({run.font.size, run.font.bold});
    if (isNew) {
        entry->second = diagramQFont(run.font, textMagnification, family_);
    }
    const QString text = QString::fromStdString(run.text);
    const double before = static_cast<int>(run.align) / 2.0; // The share of the text left of its anchor.
    const double width = before > 0 ? QFontMetricsF(entry->second).horizontalAdvance(text) : 0;
    const QTransform outer = painter_.transform();
    painter_.translate(map(run.at + origin));
    painter_.rotate(run.isTurned ? 90 : 0);
    painter_.scale(viewport_.scale / textMagnification, viewport_.scale / textMagnification);
    painter_.setFont(entry->second);
    painter_.setPen(toQt(colour));
    painter_.drawText(QPointF(-width * before, 0), text);
    painter_.setTransform(outer);
}

} // namespace fusescope
