
#include "ui/canvas/picture_widget.h"

#include "ui/canvas/minimap.h"
#include "ui/canvas/painter_surface.h"

#include <QResizeEvent>

#include "graph/layout/chips.h"
#include "graph/layout/signposts.h"
#include <cmath>

namespace fusescope {
namespace {

constexpr double largestScale = 6;
constexpr double largestFit = 1.15;
constexpr double readableScale = 0.8;

Point topCentre(const Rect& rect) {
    return {rect.centre().x, rect.y};
}

/// The box of `to` that shows what one of `from` does. A region is known by its candidate.
BoxId counterpartOf(BoxId box, const Picture& from, const Picture& to,
                    const std::function<NodeId(NodeId)>& node = std::identity()) {
    const View& view = from.scene.view;
    if (box && view[box].kind == BoxKind::Region) {
        const Mark& mark = view.marks.all[view[box].mark];
        if (const Mark* other = to.scene.view.marks.of(mark.region.id)) {
            const std::vector<BoxId>& frames = other->frames;
            const auto part =
                static_cast<std::size_t>(std::ranges::lower_bound(mark.frames, box) - mark.frames.begin());
            return frames[std::min(part, frames.size() - 1)];
        }
        box = view[box].children.front();
    }
    if (box && view[box].card) {
        const View& other = to.scene.view;
        for (const BoxId id : other.ids()) {
            if (other[id].card && other[id].card->key == view[box].card->key) {
                return id;
            }
        }
    }
    const NodeId recorded =
        box ? from.recorded(view[box].card ? view[box].card->members.front() : view[box].node) : RecordedId();
    return recorded ? to.boxOf(node(recorded)) : BoxId();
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
    control_.reset();
    select({});
    if (picture_ && keepsPlace && rest_ == Rest::Moved) {
        moveTo(corner_, {});
    } else {
        showStart();
    }
    update();
}

void PictureWidget::replace(std::shared_ptr<const Picture> picture) {
    const BoxId anchor = anchorBox();
    const std::shared_ptr<const Picture> old = std::exchange(picture_, std::move(picture));
    const auto counterpart = [&](BoxId box) { return counterpartOf(box, *old, *picture_); };
    const ViewOptions& was = old->scene.view.options;
    const ViewOptions& now = picture_->scene.view.options;
    spotlight_.reset();
    hovered_.reset();
    clickedLink_.reset();
    control_.reset();
    // Before the view moves, since those who hear of that look the selection up in the new picture.
    const BoxId wasSelected = selection();
    for (const BoxId own : std::exchange(selected_, {})) {
        if (const BoxId box = counterpart(own); box && std::ranges::count(selected_, box) == 0) {
            selected_.push_back(box);
        }
    }
    if (const BoxId box = counterpart(anchor); box && was.sideways == now.sideways && was.only == now.only &&
                                               (rest_ == Rest::Moved || wasSelected)) {
        moveTo(topCentre(picture_->scene.rect(box)), toScreen(topCentre(old->scene.rect(anchor))));
        if (anchor == wasSelected && old->scene.view[anchor].kind != picture_->scene.view[box].kind) {
            keepTitleInView(box);
        }
    } else if (rest_ == Rest::Fitted) {
        fit();
    } else {
        showStart();
    }
    emit selectionChanged();
    update();
}

void PictureWidget::keepTitleInView(BoxId layer) {
    constexpr double margin = 12;
    const Point corner = picture_->scene.rect(layer).corner();
    const QPointF at = toScreen(corner);
    moveTo(corner, {std::max(at.x(), margin), std::max(at.y(), margin)});
}

/// The selection if it is in sight, or else a leaf near the middle.
BoxId PictureWidget::anchorBox() const {
    return selection() && picture_->scene.rect(selection()).intersects(viewport().area) ? selection()
                                                                                        : middleBox();
}

BoxId PictureWidget::middleBox() const {
    const Scene& scene = picture_->scene;
    const Point middle = viewport().area.centre();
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
    clickedLink_.reset();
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
            const BoxId parent = picture_->scene.view[box].parent;
            const bool inRegion =
                parent && picture_->scene.view[parent].kind == BoxKind::Region && parent == selection();
            const Rect& rect = picture_->scene.rect(inRegion ? parent : box);
            all = all.value_or(rect).united(rect);
        }
    }
    Rect area = viewport().area.grown(-12 / scale_);
    area.height -= legendHeight() / scale_;
    const double room = height() - legendHeight() - 24;
    if (!all || (scale_ >= readableScale && area.contains(all->corner()) &&
                 area.contains({all->right(), all->bottom()}))) {
        return;
    }
    const double fitting = std::min(room / all->height, (width() - 30) / all->width);
    scale_ = std::clamp(fitting, 0.55, std::max(scale_, readableScale));
    if (all->height * scale_ < room) {
        // As near the middle as it gets without leaving an end of the view empty.
        const double half = room / scale_ / 2;
        const double last = picture_->scene.bounds().height - half;
        moveTo({all->centre().x, last < half ? (last + half) / 2 : std::clamp(all->centre().y, half, last)},
               {width() / 2.0, 12 + (room / 2)});
    } else {
        moveTo(topCentre(*all), {width() / 2.0, 30});
    }
}

void PictureWidget::centreOn(Point point) {
    moveTo(point, QRectF(rect()).center());
}

void PictureWidget::follow(const PictureWidget& other, const std::function<NodeId(NodeId)>& counterpart) {
    const Scene& theirs = other.picture_->scene;
    BoxId from = other.middleBox();
    if (const BoxId parent = theirs.view[from].parent;
        parent && theirs.view[parent].kind == BoxKind::Region) {
        from = parent; // Its several boxes may be one here.
    }
    BoxId to = counterpartOf(from, *other.picture_, *picture_, counterpart);
    while (!to && from != BoxId(0)) {
        from = theirs.view[from].parent;
        to = counterpartOf(from, *other.picture_, *picture_, counterpart);
    }
    const Rect& there = theirs.rect(from);
    const Rect& here = picture_->scene.rect(to ? to : BoxId(0));
    const auto mapped = [](double at, double start, double size, double newStart, double newSize) {
        const double inside = std::clamp(at, start, start + size);
        return newStart + ((inside - start) / std::max(size, 1.0) * newSize) + (at - inside);
    };
    const Point middle = other.viewport().area.centre();
    scale_ = other.scale_;
    centreOn({mapped(middle.x, there.x, there.width, here.x, here.width),
              mapped(middle.y, there.y, there.height, here.y, here.height)});
}

QRectF PictureWidget::markedArea() const {
    QRectF area;
    const auto add = [&](BoxId box) {
        const Rect rect = box ? picture_->scene.rect(box) : Rect();
        area |= QRectF(toScreen(rect.corner()), QSizeF(rect.width, rect.height) * scale_);
    };
    std::ranges::for_each(selected_, add);
    std::ranges::for_each(highlighted_, [&](NodeId node) { add(picture_->boxOf(node)); });
    return area;
}

double PictureWidget::legendHeight() const {
    return drawLegend(picture_->scene, theme(), nullptr, {}, width() - 20, legendDetail()) + 10;
}

double PictureWidget::fittingScale() const {
    const Rect& bounds = picture_->scene.bounds();
    const double room = std::max(height() - legendHeight(), 20.0);
    return std::min({largestFit, width() / std::max(bounds.width, 1.0), room / std::max(bounds.height, 1.0)});
}

void PictureWidget::fit() {
    if (picture_) {
        fitAt(fittingScale());
        emit moved();
    }
}

void PictureWidget::fitAt(double scale) {
    scale_ = scale;
    moveTo(picture_->scene.bounds().centre(), {width() / 2.0, std::max(height() - legendHeight(), 20.0) / 2});
    rest_ = Rest::Fitted;
}

void PictureWidget::showStart() {
    fit();
    if (picture_ && scale_ < readableScale) {
        const Scene& scene = picture_->scene;
        const Rect& bounds = scene.bounds();
        const bool sideways = scene.view.options.sideways;
        const std::vector<BoxId>& outermost = scene.view[BoxId(0)].children;
        const auto input =
            std::ranges::find(outermost, BoxKind::Input, [&](BoxId box) { return scene.view[box].kind; });
        const Point first = (input != outermost.end() ? scene.rect(*input) : bounds).centre();
        const double across = sideways ? height() - legendHeight() : width();
        const double extent = sideways ? bounds.height : bounds.width;
        scale_ = std::clamp(across / std::max(extent, 1.0), readableScale, 1.0);
        const double half = std::min(across / scale_, extent) / 2;
        const double middle = std::clamp(sideways ? first.y : first.x, half, extent - half);
        moveTo(sideways ? Point{0, middle} : Point{middle, 0},
               sideways ? QPointF(0, across / 2) : QPointF(across / 2, 0));
    }
    rest_ = Rest::AtStart;
}

void PictureWidget::zoomBy(double factor) {
    zoomAt(QRectF(rect()).center(), factor);
}

void PictureWidget::zoomAt(QPointF position, double factor) {
    if (picture_) {
        const Rect& bounds = picture_->scene.bounds();
        const double smallest =
            std::min({0.5, scale_, 0.6 * std::min(width() / bounds.width, height() / bounds.height)});
        const Point fixed = toScene(position);
        scale_ = std::clamp(scale_ * factor, smallest, largestScale);
        moveTo(fixed, position);
    }
}

void PictureWidget::setMinimapShown(bool shown) {
    wantsMinimap_ = shown;
    if (picture_) {
        const Rest was = rest_;
        moveTo(corner_, {});
        rest_ = was;
    }
}

/// Some of the picture always stays in sight.
void PictureWidget::moveTo(Point scenePoint, QPointF position) {
    const Rect& bounds = picture_->scene.bounds();
    const double kept = 40 / scale_;
    corner_ = {
        std::clamp(scenePoint.x - (position.x() / scale_), kept - (width() / scale_), bounds.width - kept),
        std::clamp(scenePoint.y - (position.y() / scale_), kept - (height() / scale_), bounds.height - kept)};
    rest_ = Rest::Moved;
    const Rect area = viewport().area.grown(1);
    minimap_->setVisible(wantsMinimap_ && height() > 260 && width() > 400 &&
                         (bounds.width > area.width || bounds.height > area.height));
    minimap_->place();
    update();
    emit moved();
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
    return picture_ && position.y() < height() - legendHeight()
               ? fusescope::boxAt(picture_->scene, toScene(position))
               : BoxId();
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
            if (isOwn(neighbour.other)) {
                links.push_back(neighbour.link);
            }
        }
    }
    return links;
}

std::vector<std::size_t> PictureWidget::selectedLinks() const {
    constexpr std::size_t most = 200;
    std::vector<std::size_t> links(clickedLink_ ? 1 : 0, clickedLink_.value_or(0));
    for (const BoxId box : selected_ | std::views::take(most)) {
        for (const bool forward : {false, true}) {
            std::ranges::transform(picture_->neighbours(box, forward) | std::views::take(most),
                                   std::back_inserter(links), &Picture::Neighbour::link);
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
    Emphasis emphasis{.spotlight = spotlight_.get(), .openers = true};
    if (hovered_) {
        emphasis.links[*hovered_] = colours.text;
    }
    for (const std::size_t link : selectedLinks()) {
        emphasis.links[link] = colours.selection;
    }
    for (const std::size_t link : blockedLinks()) {
        emphasis.links[link] = colours.danger;
    }
    PainterSurface surface(painter, viewport(), colours.font);
    drawScene(picture_->scene, colours, surface, viewport(), emphasis);
    const Rect whole{0, 0, static_cast<double>(width()), static_cast<double>(height())};
    PainterSurface overlay(painter, {whole}, colours.font);
    drawSignposts(picture_->scene, colours, overlay, viewport());
    drawSelection(surface);

    const Rect strip{0, whole.height - legendHeight(), whole.width, legendHeight()};
    overlay.rect(strip.grown(1).moved({0, 1}), 0, colours.background,
                 Stroke{mix(colours.background, colours.frame, 0.25)});
    drawLegend(picture_->scene, colours, &overlay, {10, strip.y + 6}, whole.width - 20, legendDetail());
}

void PictureWidget::drawSelection(Surface& surface) const {
    const Scene& scene = picture_->scene;
    const Theme colours = theme();
    const auto ring = [&](BoxId box, Colour colour, double width = 2.5) {
        const bool isRegion = box && scene.view[box].kind == BoxKind::Region;
        const std::span<const BoxId> parts = isRegion ? scene.view.marks.all[scene.view[box].mark].frames
                                                      : std::span<const BoxId>(&box, box ? 1 : 0);
        for (const BoxId part : parts | std::views::take(mostRinged)) {
            if (scene.rect(part).intersects(viewport().area)) {
                surface.rect(scene.rect(part).grown(isRegion ? 0 : 1 / scale_), isRegion ? 10 : 6,
                             std::nullopt, Stroke{colour, width / scale_});
            }
        }
    };
    if (control_ && scene.view[control_->box].kind == BoxKind::Region) {
        ring(control_->box,
             colours.colourOf(scene.view.marks.all[scene.view[control_->box].mark].region.state), 2);
    } else if (const std::optional<Rect> button = control_ ? rectOf(scene, *control_) : std::nullopt) {
        surface.rect(*button, 7, std::nullopt, Stroke{colours.text, 1.2});
    }
    for (const NodeId node : highlighted_) {
        if (selected_.empty() || scene.view[selection()].kind != BoxKind::Region) {
            ring(picture_->boxOf(node), colours.selection);
        }
    }
    for (const BoxId box : selected_) {
        ring(box, colours.selection);
        if (const auto opener = rectOf(scene, {Control::Kind::Opener, box}); opener && scale_ >= 0.3) {
            drawOpener(surface, colours, *opener, scene.view[box].isFrame());
        }
    }
    ring(picture_->boxOf(obstacle_), colours.danger);
    if (band_) {
        surface.rect(*band_, 0, std::nullopt, Stroke{colours.selection, 1.2 / scale_, Dash::Dashed});
    }
}

void PictureWidget::resizeEvent(QResizeEvent* event) {
    {
        const QSignalBlocker quiet(this);
        if (rest_ != Rest::Moved) {
            rest_ == Rest::Fitted ? fit() : showStart();
        } else if (picture_ && event->oldSize().isValid()) { // What was in the middle stays there.
            centreOn(toScene(QPointF(event->oldSize().width(), event->oldSize().height()) / 2));
        }
    }
    emit resized();
}

} // namespace fusescope
