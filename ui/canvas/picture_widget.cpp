// What the canvas shows, and where. canvas_input.cpp has the mouse and the keys.
#include "ui/canvas/picture_widget.h"

#include "graph/layout/picking.h"
#include "ui/canvas/minimap.h"
#include "ui/canvas/painter_surface.h"

#include <QResizeEvent>

#include <cmath>

namespace fusescope {
namespace {

constexpr double largestScale = 6;
constexpr double largestFit = 1.15;
constexpr double readableScale = 0.8;

Point topCentre(const Rect& rect) {
    return {rect.centre().x, rect.y};
}

} // namespace

PictureWidget::PictureWidget(QWidget* parent) : QWidget(parent), minimap_(new Minimap(*this)) {
    setFocusPolicy(Qt::StrongFocus);
    setAttribute(Qt::WA_OpaquePaintEvent);
    setMouseTracking(true);
    setAccessibleName(tr("Graph"));
    setMinimumSize(200, 160);
    minimap_->hide();
}

void PictureWidget::reset(std::shared_ptr<const Picture> picture, bool keepsPlace) {
    picture_ = std::move(picture);
    spotlight_.reset();
    hovered_.reset();
    select({});
    if (picture_ && keepsPlace && !fitted_) {
        moveTo(corner_, {});
    } else {
        fit();
    }
}

void PictureWidget::replace(std::shared_ptr<const Picture> picture) {
    const BoxId anchor = anchorBox();
    const std::shared_ptr<const Picture> old = std::exchange(picture_, std::move(picture));
    const auto counterpart = [&](BoxId box) {
        return box ? picture_->boxOf(old->recorded(old->scene.view[box].node)) : box;
    };
    const ViewOptions& was = old->scene.view.options;
    const ViewOptions& now = picture_->scene.view.options;
    spotlight_.reset();
    hovered_.reset();
    if (const BoxId box = counterpart(anchor);
        box && was.sideways == now.sideways && was.only == now.only && (!fitted_ || selection())) {
        moveTo(topCentre(picture_->scene.rect(box)), toScreen(topCentre(old->scene.rect(anchor))));
    } else {
        fit();
    }
    std::vector<BoxId> boxes;
    for (const BoxId box : selected_ | std::views::transform(counterpart)) {
        boxes.insert(boxes.end(), box && std::ranges::count(boxes, box) == 0 ? 1 : 0, box);
    }
    selected_ = std::move(boxes);
    emit selectionChanged();
    update();
}

/// The selection if it is in sight, or else a leaf near the middle.
BoxId PictureWidget::anchorBox() const {
    const Scene& scene = picture_->scene;
    const Rect area = viewport().area;
    if (selection() && scene.rect(selection()).intersects(area)) {
        return selection();
    }
    const Point middle = area.centre();
    const auto distance = [&](BoxId box) {
        const Rect& rect = scene.rect(box);
        return std::hypot(middle.x - std::clamp(middle.x, rect.x, rect.right()),
                          middle.y - std::clamp(middle.y, rect.y, rect.bottom()));
    };
    BoxId box(0);
    for (double reach = 40; reach < 1e9 && !scene.view[box].children.empty();) {
        const std::vector<BoxId> near = childrenIn(scene, box, Rect{middle.x, middle.y}.grown(reach), 200);
        box = near.empty() ? box : std::ranges::min(near, {}, distance);
        reach *= near.empty() ? 4 : 1;
    }
    return box;
}

void PictureWidget::select(BoxId box) {
    setSelected(box ? std::vector{box} : std::vector<BoxId>());
}

void PictureWidget::setSelected(std::vector<BoxId> boxes) {
    selected_ = std::move(boxes);
    highlight({}, {});
    emit selectionChanged();
}

void PictureWidget::highlight(std::vector<NodeId> nodes, NodeId obstacle) {
    highlighted_ = std::move(nodes);
    obstacle_ = obstacle;
    update();
}

void PictureWidget::setSpotlight(std::shared_ptr<const Spotlight> spotlight) {
    spotlight_ = std::move(spotlight);
    update();
}

void PictureWidget::bringIntoView(const std::vector<NodeId>& nodes) {
    std::optional<Rect> all;
    for (const NodeId node : nodes) {
        if (const BoxId box = picture_->boxOf(node)) {
            all = all.value_or(picture_->scene.rect(box)).united(picture_->scene.rect(box));
        }
    }
    const Rect area = viewport().area.grown(-26 / scale_);
    if (!all || (scale_ >= readableScale && area.contains(all->corner()) &&
                 area.contains({all->right(), all->bottom()}))) {
        return;
    }
    const double fitting = std::min((height() - 70) / all->height, (width() - 30) / all->width);
    scale_ = std::clamp(fitting, 0.55, std::max(scale_, readableScale));
    if (all->height * scale_ < height() - 60) {
        // As near the middle as it gets without leaving an end of the view empty.
        const double half = (height() - 60) / scale_ / 2;
        const double last = picture_->scene.bounds().height - half;
        centreOn(
            {all->centre().x, last < half ? (last + half) / 2 : std::clamp(all->centre().y, half, last)});
    } else {
        moveTo(topCentre(*all), {width() / 2.0, 30});
    }
}

void PictureWidget::centreOn(Point point) {
    moveTo(point, QRectF(rect()).center());
}

void PictureWidget::fit() {
    if (picture_) {
        const Rect& bounds = picture_->scene.bounds();
        const double legendHeight = drawLegend(picture_->scene, theme(), nullptr, {}, width() - 20) + 8;
        scale_ = std::min({largestFit, width() / std::max(bounds.width, 1.0),
                           std::max(height() - legendHeight, 20.0) / std::max(bounds.height, 1.0)});
        moveTo(bounds.centre(), {width() / 2.0, (height() - legendHeight) / 2});
        fitted_ = true;
    }
}

void PictureWidget::zoomBy(double factor) {
    zoomAt(QRectF(rect()).center(), factor);
}

void PictureWidget::zoomAt(QPointF position, double factor) {
    if (picture_) {
        const Rect& bounds = picture_->scene.bounds();
        const double smallest = std::min({0.2, scale_, 150 / std::max(bounds.width, bounds.height)});
        const Point fixed = toScene(position);
        scale_ = std::clamp(scale_ * factor, smallest, largestScale);
        moveTo(fixed, position);
    }
}

void PictureWidget::setMinimapShown(bool shown) {
    wantsMinimap_ = shown;
    if (picture_) {
        const bool wasFitted = fitted_;
        moveTo(corner_, {});
        fitted_ = wasFitted;
    }
}

/// Some of the picture always stays in sight.
void PictureWidget::moveTo(Point scenePoint, QPointF position) {
    const Rect& bounds = picture_->scene.bounds();
    const double kept = 40 / scale_;
    corner_ = {
        std::clamp(scenePoint.x - (position.x() / scale_), kept - (width() / scale_), bounds.width - kept),
        std::clamp(scenePoint.y - (position.y() / scale_), kept - (height() / scale_), bounds.height - kept)};
    fitted_ = false;
    const Rect area = viewport().area.grown(1);
    minimap_->setVisible(wantsMinimap_ && height() > 260 && width() > 400 &&
                         (bounds.width > area.width || bounds.height > area.height));
    minimap_->place();
    update();
}

QPointF PictureWidget::toScreen(Point point) const {
    return {(point.x - corner_.x) * scale_, (point.y - corner_.y) * scale_};
}

Point PictureWidget::toScene(QPointF position) const {
    return corner_ + Point{position.x() / scale_, position.y() / scale_};
}

Viewport PictureWidget::viewport() const {
    return {{corner_.x, corner_.y, width() / scale_, height() / scale_}, scale_};
}

BoxId PictureWidget::boxAt(QPointF position) const {
    return picture_ ? fusescope::boxAt(picture_->scene, toScene(position)) : BoxId();
}

Theme PictureWidget::theme() const {
    const bool isDark = palette().color(QPalette::Window).lightness() < 128;
    return themeFor(picture_ ? picture_->scene.view.options.style.get() : nullptr,
                    isDark ? Theme::dark() : Theme::light());
}

std::vector<std::size_t> PictureWidget::blockedLinks() const {
    std::vector<std::size_t> links;
    const BoxId obstacle = picture_->boxOf(obstacle_);
    const auto isOwn = [&](BoxId box) {
        return box != obstacle &&
               std::ranges::any_of(highlighted_, [&](NodeId node) { return picture_->boxOf(node) == box; });
    };
    for (const bool forward : {false, true}) {
        for (const Picture::Neighbour& neighbour :
             picture_->neighbours(obstacle, forward) | std::views::take(64)) {
            links.insert(links.end(), isOwn(neighbour.other) ? 1 : 0, neighbour.link);
        }
    }
    return links;
}

void PictureWidget::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    const Theme colours = theme();
    painter.fillRect(rect(), toQt(colours.background));
    if (!picture_) {
        return;
    }
    Emphasis emphasis{spotlight_.get()};
    for (const std::size_t link : blockedLinks()) {
        emphasis.links[link] = colours.danger;
    }
    if (hovered_) {
        emphasis.links[*hovered_] = palette().color(QPalette::Active, QPalette::Highlight).rgb() & 0xFFFFFFU;
    }
    PainterSurface surface(painter, viewport(), colours.font);
    drawScene(picture_->scene, colours, surface, viewport(), emphasis);
    drawSelection(surface);

    const Rect whole{0, 0, static_cast<double>(width()), static_cast<double>(height())};
    const double legend = drawLegend(picture_->scene, colours, nullptr, {}, whole.width - 20);
    PainterSurface overlay(painter, {whole}, colours.font);
    painter.setOpacity(0.92);
    overlay.rect({0, whole.height - legend - 8, whole.width, legend + 8}, 0, colours.background,
                 std::nullopt);
    painter.setOpacity(1);
    drawLegend(picture_->scene, colours, &overlay, {10, whole.height - legend - 4}, whole.width - 20);
}

void PictureWidget::drawSelection(Surface& surface) const {
    const auto ring = [&](BoxId box, Colour colour) {
        if (box && picture_->scene.rect(box).intersects(viewport().area)) {
            surface.rect(picture_->scene.rect(box).grown(1 / scale_), 6, std::nullopt,
                         Stroke{colour, 2.5 / scale_});
        }
    };
    const Colour accent = palette().color(QPalette::Active, QPalette::Highlight).rgb() & 0xFFFFFFU;
    for (const NodeId node : highlighted_) {
        ring(picture_->boxOf(node), accent);
    }
    for (const BoxId box : selected_) {
        ring(box, accent);
    }
    ring(picture_->boxOf(obstacle_), theme().danger);
    if (band_) {
        surface.rect(*band_, 0, std::nullopt, Stroke{accent, 1.2 / scale_, Dash::Dashed});
    }
}

void PictureWidget::resizeEvent(QResizeEvent* event) {
    if (fitted_) {
        fit();
    } else if (picture_ && event->oldSize().isValid()) { // What was in the middle stays there.
        centreOn(toScene(QPointF(event->oldSize().width(), event->oldSize().height()) / 2));
    }
}

} // namespace fusescope
