#include "ui/canvas/canvas.h"

#include "ui/canvas/painter_surface.h"

#include <QApplication>
#include <QHelpEvent>
#include <QToolTip>

#include <cmath>

namespace fusescope {
namespace {

constexpr double largestScale = 6;
constexpr double largestFit = 1.15;
constexpr double readableScale = 0.75;
constexpr double legendHeight = 26;

Point topCentre(const Rect& rect) {
    return {rect.centre().x, rect.y};
}

} // namespace

Canvas::Canvas(QWidget* parent) : QWidget(parent) {
    setFocusPolicy(Qt::StrongFocus);
    setAttribute(Qt::WA_OpaquePaintEvent);
    setAccessibleName(tr("Graph"));
    setMinimumSize(240, 200);
}

void Canvas::reset(std::shared_ptr<const Picture> picture) {
    picture_ = std::move(picture);
    select({});
    fit();
}

void Canvas::replace(std::shared_ptr<const Picture> picture) {
    const BoxId anchor = anchorBox();
    const std::shared_ptr<const Picture> old = std::exchange(picture_, std::move(picture));
    const auto counterpart = [&](BoxId box) {
        return box ? picture_->boxOf(old->recorded(old->scene.view[box].node)) : box;
    };
    const bool turned = old->scene.view.options.sideways != picture_->scene.view.options.sideways;
    if (const BoxId now = counterpart(anchor); now && !turned && (!fitted_ || selection_)) {
        moveTo(topCentre(picture_->scene.rect(now)), toScreen(topCentre(old->scene.rect(anchor))));
    } else {
        fit();
    }
    selection_ = counterpart(selection_);
    emit selectionChanged();
    update();
}

/// The selection if it is in sight, or else the visible leaf nearest to the middle.
BoxId Canvas::anchorBox() const {
    const Scene& scene = picture_->scene;
    const Rect area = viewport().area;
    if (selection_ && scene.rect(selection_).intersects(area)) {
        return selection_;
    }
    const auto distance = [&](BoxId box) {
        const Rect& rect = scene.rect(box);
        const Point middle = area.centre();
        return std::hypot(middle.x - std::clamp(middle.x, rect.x, rect.right()),
                          middle.y - std::clamp(middle.y, rect.y, rect.bottom()));
    };
    BoxId box(0);
    while (!scene.view[box].children.empty()) {
        box = std::ranges::min(scene.view[box].children, {}, distance);
    }
    return box;
}

void Canvas::select(BoxId box) {
    selection_ = box;
    highlight({}, {});
    emit selectionChanged();
}

void Canvas::highlight(std::vector<NodeId> nodes, NodeId obstacle) {
    highlighted_ = std::move(nodes);
    obstacle_ = obstacle;
    update();
}

void Canvas::bringIntoView(const std::vector<NodeId>& nodes) {
    std::optional<Rect> all;
    for (const NodeId node : nodes) {
        if (const BoxId box = picture_->boxOf(node)) {
            all = all.value_or(picture_->scene.rect(box)).united(picture_->scene.rect(box));
        }
    }
    const Rect area = viewport().area;
    if (!all || (scale_ >= readableScale && area.contains(all->corner()) &&
                 area.contains({all->right(), all->bottom()}))) {
        return;
    }
    scale_ = std::max(scale_, readableScale);
    if (all->height * scale_ < height() - 60) {
        moveTo(all->centre(), QRectF(rect()).center());
    } else {
        moveTo(topCentre(*all), {width() / 2.0, 30});
    }
}

void Canvas::fit() {
    if (picture_) {
        const Rect& bounds = picture_->scene.bounds();
        scale_ = std::min({largestFit, width() / std::max(bounds.width, 1.0),
                           (height() - legendHeight) / std::max(bounds.height, 1.0)});
        moveTo(bounds.centre(), {width() / 2.0, (height() - legendHeight) / 2});
        fitted_ = true;
    }
}

void Canvas::zoomBy(double factor) {
    zoomAt(QRectF(rect()).center(), factor);
}

void Canvas::zoomAt(QPointF position, double factor) {
    if (picture_) {
        const Rect& bounds = picture_->scene.bounds();
        const double smallest = std::min({0.2, scale_, 150 / std::max(bounds.width, bounds.height)});
        const Point fixed = toScene(position);
        scale_ = std::clamp(scale_ * factor, smallest, largestScale);
        moveTo(fixed, position);
    }
}

/// Some of the picture always stays in sight.
void Canvas::moveTo(Point scenePoint, QPointF position) {
    const Rect& bounds = picture_->scene.bounds();
    const double kept = 40 / scale_;
    corner_ = {
        std::clamp(scenePoint.x - (position.x() / scale_), kept - (width() / scale_), bounds.width - kept),
        std::clamp(scenePoint.y - (position.y() / scale_), kept - (height() / scale_), bounds.height - kept)};
    fitted_ = false;
    update();
}

QPointF Canvas::toScreen(Point point) const {
    return {(point.x - corner_.x) * scale_, (point.y - corner_.y) * scale_};
}

Point Canvas::toScene(QPointF position) const {
    return corner_ + Point{position.x() / scale_, position.y() / scale_};
}

Viewport Canvas::viewport() const {
    return {{corner_.x, corner_.y, width() / scale_, height() / scale_}, scale_};
}

BoxId Canvas::boxAt(QPointF position) const {
    return picture_ ? picture_->scene.boxAt(toScene(position)) : BoxId();
}

Theme Canvas::theme() const {
    const bool isDark = palette().color(QPalette::Window).lightness() < 128;
    return themeFor(picture_ ? picture_->scene.view.options.style.get() : nullptr,
                    isDark ? Theme::dark() : Theme::light());
}

void Canvas::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    const Theme colours = theme();
    painter.fillRect(rect(), toQt(colours.background));
    if (!picture_) {
        return;
    }
    PainterSurface surface(painter, viewport(), colours.font);
    drawScene(picture_->scene, colours, surface, viewport());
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

void Canvas::drawSelection(Surface& surface) const {
    const auto ring = [&](BoxId box, Colour colour) {
        if (box) {
            surface.rect(picture_->scene.rect(box).grown(1 / scale_), 6, std::nullopt,
                         Stroke{colour, 2.5 / scale_});
        }
    };
    const Colour accent = palette().color(QPalette::Active, QPalette::Highlight).rgb() & 0xFFFFFFU;
    for (const NodeId node : highlighted_) {
        ring(picture_->boxOf(node), accent);
    }
    ring(picture_->boxOf(obstacle_), theme().danger);
    ring(selection_, accent);
}

void Canvas::resizeEvent(QResizeEvent* /*event*/) {
    if (fitted_) {
        fit();
    }
}

bool Canvas::event(QEvent* event) {
    if (const auto* help = event->type() == QEvent::ToolTip ? dynamic_cast<QHelpEvent*>(event) : nullptr) {
        const BoxId box = boxAt(help->pos());
        const QString text = box ? QString::fromStdString(tooltipOf(picture_->scene.view, box)) : QString();
        QToolTip::showText(
            help->globalPos(),
            text.isEmpty() ? text : "<p style='white-space:pre'>" + text.toHtmlEscaped() + "</p>", this);
        return true;
    }
    if (const auto* gesture =
            event->type() == QEvent::NativeGesture ? dynamic_cast<QNativeGestureEvent*>(event) : nullptr;
        gesture != nullptr && gesture->gestureType() == Qt::ZoomNativeGesture) {
        zoomAt(gesture->position(), 1 + gesture->value());
        return true;
    }
    return QWidget::event(event);
}

void Canvas::mousePressEvent(QMouseEvent* event) {
    pressedAt_ = event->position();
    grabbed_ = toScene(event->position());
    dragging_ = false;
}

void Canvas::mouseMoveEvent(QMouseEvent* event) {
    if (picture_ && pressedAt_ &&
        (dragging_ ||
         (event->position() - *pressedAt_).manhattanLength() >= QApplication::startDragDistance())) {
        dragging_ = true;
        setCursor(Qt::ClosedHandCursor);
        moveTo(grabbed_, event->position());
    }
}

void Canvas::mouseReleaseEvent(QMouseEvent* event) {
    if (std::exchange(pressedAt_, std::nullopt) && !dragging_ && event->button() == Qt::LeftButton) {
        select(boxAt(event->position()));
    }
    unsetCursor();
}

void Canvas::mouseDoubleClickEvent(QMouseEvent* event) {
    select(boxAt(event->position()));
    toggle(selection_, event->modifiers());
}

void Canvas::toggle(BoxId box, Qt::KeyboardModifiers modifiers) {
    if (box && (picture_->scene.view[box].kind == BoxKind::OpenLayer ||
                picture_->scene.view[box].kind == BoxKind::ClosedLayer)) {
        emit toggled(box, modifiers.testFlag(Qt::AltModifier));
    }
}

void Canvas::wheelEvent(QWheelEvent* event) {
    if (event->modifiers().testFlag(Qt::ControlModifier)) {
        zoomAt(event->position(), std::pow(1.0015, event->angleDelta().y()));
    } else if (picture_) {
        const QPointF delta =
            event->pixelDelta().isNull() ? QPointF(event->angleDelta()) * 0.7 : QPointF(event->pixelDelta());
        moveTo(corner_, event->modifiers().testFlag(Qt::ShiftModifier) ? delta.transposed() : delta);
    }
}

void Canvas::keyPressEvent(QKeyEvent* event) {
    switch (picture_ ? event->key() : 0) {
    case Qt::Key_Return:
    case Qt::Key_Enter:
        toggle(selection_, event->modifiers());
        break;
    case Qt::Key_Escape:
        select({});
        break;
    case Qt::Key_Space:
        fit();
        break;
    case Qt::Key_Up:
    case Qt::Key_Down:
    case Qt::Key_Left:
    case Qt::Key_Right:
        step(event->key());
        break;
    default:
        QWidget::keyPressEvent(event);
    }
}

/// Along the flow, an arrow key follows the shortest link. Across it, it goes to the nearest sibling.
void Canvas::step(int key) {
    const Scene& scene = picture_->scene;
    if (!selection_) {
        select(anchorBox() == BoxId(0) ? BoxId() : anchorBox());
        return;
    }
    const bool vertical = key == Qt::Key_Up || key == Qt::Key_Down;
    const bool forward = key == Qt::Key_Down || key == Qt::Key_Right;
    const Point here = scene.rect(selection_).centre();
    std::vector<BoxId> choices;
    if (vertical != scene.view.options.sideways && !scene.view[selection_].isFrame()) {
        for (const Link& link : scene.view.links) {
            if (forward && link.from == selection_) {
                choices.insert(choices.end(), link.to.begin(), link.to.end());
            } else if (!forward && std::ranges::binary_search(link.to, selection_)) {
                choices.push_back(link.from);
            }
        }
    } else {
        std::ranges::copy_if(
            scene.view[scene.view[selection_].parent].children, std::back_inserter(choices), [&](BoxId box) {
                const Point there = scene.rect(box).centre();
                return (vertical ? there.y - here.y : there.x - here.x) * (forward ? 1 : -1) > 1;
            });
    }
    if (!choices.empty()) {
        select(std::ranges::min(choices, {}, [&](BoxId box) {
            return std::hypot(scene.rect(box).centre().x - here.x, scene.rect(box).centre().y - here.y);
        }));
        bringIntoView({picture_->recorded(scene.view[selection_].node)});
    }
}

} // namespace fusescope
