#include "ui/canvas/canvas.h"

#include "graph/layout/picking.h"
#include "graph/view/labels.h"

#include <QApplication>
#include <QHelpEvent>
#include <QToolTip>

#include <cmath>
#include <fmt/format.h>

namespace fusescope {

bool Canvas::event(QEvent* event) {
    if (const auto* help = event->type() == QEvent::ToolTip ? dynamic_cast<QHelpEvent*>(event) : nullptr) {
        const QString text = QString::fromStdString(tooltipAt(help->pos()));
        QToolTip::showText(
            help->globalPos(),
            text.isEmpty() ? text : "<p>" + text.toHtmlEscaped().replace('\n', "<br>") + "</p>", this);
        return true;
    }
    if (const auto* gesture =
            event->type() == QEvent::NativeGesture ? dynamic_cast<QNativeGestureEvent*>(event) : nullptr;
        gesture != nullptr && gesture->gestureType() == Qt::ZoomNativeGesture) {
        zoomAt(gesture->position(), 1 + gesture->value());
        return true;
    }
    if (event->type() == QEvent::Leave) {
        hover({}, {});
    }
    return QWidget::event(event);
}

std::string Canvas::tooltipAt(QPointF position) const {
    if (picture_ && position.y() >= height() - legendHeight()) {
        if (const auto& annotations = picture_->scene.view.options.annotations;
            annotations && !annotations->kernels.empty()) {
            return "Generated kernel: Inductor wrote code for these ops. Click its name to see it.\n"
                   "Library call: it left the op to a library.\nA dashed red line is a graph break.";
        }
        return "A fusion makes several ops into one, which saves memory traffic: the bytes that ops read and "
               "write.\n"
               "Proposed: tick it to fuse it.\nEstimate only: no kernel runs it yet, so its saving cannot be "
               "measured.\n"
               "Blocked: click it for the reason.\nA closed layer's bar shows how many ops of each kind it "
               "holds.";
    }
    const BoxId box = control_ ? control_->box : boxAt(position);
    if (hovered_ || !box) {
        return hovered_ ? tooltipOf(picture_->scene.view, picture_->scene.view.links[*hovered_]) : "";
    }
    const View& view = picture_->scene.view;
    if (!control_) {
        return tooltipOf(view, box);
    }
    if (control_->kind == Control::Kind::Opener) {
        return view[box].isFrame() ? "Close this layer" : "Open this layer. With Alt, all inside it too.";
    }
    if (control_->kind == Control::Kind::Count) {
        return "Click to go to the fusions in this layer.";
    }
    const Mark& mark = view.marks.all[view[box].mark];
    const char* verb = mark.region.state == RegionState::Fused ? "undo" : "fuse";
    return tooltipOf(view, box) +
           (control_->kind == Control::Kind::Chip ? "\nClick for more."
            : mark.ids.size() == 1
                ? fmt::format("\nClick to {} it.", verb)
                : fmt::format("\nClick to {} all {} copies, or click the name to choose one.", verb,
                              mark.ids.size()));
}

void Canvas::hover(std::optional<std::size_t> link, std::optional<Control> control) {
    if (hovered_ != link || control_ != control) {
        hovered_ = link;
        control_ = control;
        update();
    }
    setCursor(control ? Qt::PointingHandCursor : Qt::ArrowCursor);
}

void Canvas::hoverAt(QPointF position) {
    const Point point = toScene(position);
    const bool isOnPicture = position.y() < height() - legendHeight();
    const auto control = isOnPicture && scale_ >= 0.3 ? controlAt(picture_->scene, point) : std::nullopt;
    hover(isOnPicture && !control && scale_ > 0.2 ? linkNear(picture_->scene, point, 5 / scale_)
                                                  : std::nullopt,
          control);
}

void Canvas::use(Control control, const QMouseEvent& event) {
    usedControl_ = true;
    select(control.box);
    if (control.kind == Control::Kind::Opener) {
        toggle(control.box, event.modifiers());
    } else if (control.kind == Control::Kind::Tick) {
        emit ticked(control.box);
    } else if (control.kind == Control::Kind::Count) {
        emit countClicked(control.box, event.globalPosition().toPoint());
    }
}

void Canvas::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::BackButton) {
        emit backWanted();
    } else if (event->button() == Qt::RightButton) { // The context menu is about what is under it.
        if (const BoxId box = boxAt(event->position()); std::ranges::count(selected_, box) == 0) {
            select(box);
        }
    } else {
        pressedAt_ = event->position();
        grabbed_ = toScene(event->position());
        dragging_ = usedControl_ = false;
    }
}

void Canvas::mouseMoveEvent(QMouseEvent* event) {
    if (!picture_) {
        return;
    }
    const Point point = toScene(event->position());
    if (!pressedAt_) {
        hoverAt(event->position());
    } else if (dragging_ ||
               (event->position() - *pressedAt_).manhattanLength() >= QApplication::startDragDistance()) {
        if (band_ || (!std::exchange(dragging_, true) && event->modifiers().testFlag(Qt::ShiftModifier))) {
            band_ = Rect{grabbed_.x, grabbed_.y}.united({point.x, point.y});
            update();
        } else {
            setCursor(Qt::ClosedHandCursor);
            moveTo(grabbed_, event->position());
        }
    }
}

void Canvas::mouseReleaseEvent(QMouseEvent* event) {
    unsetCursor();
    if (!std::exchange(pressedAt_, std::nullopt) || !picture_) {
        return;
    }
    if (const std::optional<Rect> band = std::exchange(band_, std::nullopt)) {
        selectWithin(*band);
    }
    if (dragging_ || event->button() != Qt::LeftButton) {
        return;
    }
    hoverAt(event->position());
    const BoxId box = boxAt(event->position());
    if ((event->modifiers() & (Qt::ControlModifier | Qt::ShiftModifier)) != 0) {
        std::vector<BoxId> boxes = selected_;
        if (box && std::erase(boxes, box) == 0) {
            boxes.push_back(box);
        }
        setSelected(std::move(boxes));
    } else if (control_) {
        use(*control_, *event);
    } else if (hovered_) {
        selected_.clear();
        highlight({}, {});
        clickedLink_ = hovered_;
        emit linkClicked(picture_->scene.view.links[*hovered_].node);
    } else {
        select(box);
    }
}

/// Adds the leaves that the area touches.
void Canvas::selectWithin(const Rect& area) {
    std::vector<BoxId> boxes = selected_;
    for (std::vector pending{BoxId(0)}; !pending.empty() && boxes.size() < mostRinged;) {
        const BoxId box = pending.back();
        pending.pop_back();
        std::ranges::reverse_copy(childrenIn(picture_->scene, box, area, mostRinged),
                                  std::back_inserter(pending));
        if (!picture_->scene.view[box].isFrame() && std::ranges::count(selected_, box) == 0) {
            boxes.push_back(box);
        }
    }
    setSelected(std::move(boxes));
}

void Canvas::mouseDoubleClickEvent(QMouseEvent* event) {
    if (event->button() != Qt::LeftButton || event->modifiers().testFlag(Qt::ControlModifier)) {
        mousePressEvent(event);
        return;
    }
    if (!std::exchange(usedControl_,
                       false)) { // The first click has done all, and the picture may be another by now.
        select(boxAt(event->position()));
        toggle(selection(), event->modifiers());
    }
}

void Canvas::toggle(BoxId box, Qt::KeyboardModifiers modifiers) {
    if (box && picture_->scene.view[box].opens()) {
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
        if (selection() && rectOf(picture_->scene, {Control::Kind::Tick, selection()})) {
            emit ticked(selection());
        } else {
            toggle(selection(), event->modifiers());
        }
        break;
    case Qt::Key_Escape:
        select({});
        break;
    case Qt::Key_Space:
        fit();
        break;
    case Qt::Key_Backspace:
        emit backWanted();
        break;
    case Qt::Key_Home:
        if (const BoxId parent = selection() ? picture_->scene.view[selection()].parent : BoxId();
            parent && parent != BoxId(0)) {
            select(parent);
        }
        break;
    case Qt::Key_PageUp:
    case Qt::Key_PageDown:
        moveTo(corner_, {0, height() * (event->key() == Qt::Key_PageUp ? 0.8 : -0.8)});
        break;
    case Qt::Key_Up:
    case Qt::Key_Down:
    case Qt::Key_Left:
    case Qt::Key_Right:
        step(event->key(), event->modifiers().testFlag(Qt::ShiftModifier));
        break;
    default:
        QWidget::keyPressEvent(event);
    }
}

/// Along the flow, an arrow key follows the shortest link, or enters a frame. Across it, it goes to the
/// nearest sibling.
void Canvas::step(int key, bool adds) {
    const Scene& scene = picture_->scene;
    const BoxId from = selection();
    if (!from) {
        select(anchorBox() == BoxId(0) ? BoxId() : anchorBox());
        return;
    }
    const bool vertical = key == Qt::Key_Up || key == Qt::Key_Down;
    const bool forward = key == Qt::Key_Down || key == Qt::Key_Right;
    const bool alongFlow = vertical != scene.view.options.sideways;
    const Point here = scene.rect(from).centre();
    std::vector<BoxId> choices;
    if (alongFlow && !scene.view[from].isFrame()) {
        std::ranges::transform(picture_->neighbours(from, forward) | std::views::take(mostRinged),
                               std::back_inserter(choices), &Picture::Neighbour::other);
    } else if (alongFlow && forward && !scene.view[from].children.empty()) {
        choices = {scene.view[from].children.front()};
    } else {
        BoxId around = scene.view[from].parent;
        around = scene.view[around].kind == BoxKind::Region ? scene.view[around].parent : around;
        choices = childrenIn(scene, around, scene.rect(from).grown(1500), mostRinged);
        std::erase(choices, scene.view[from].parent);
        std::erase_if(choices, [&](BoxId box) {
            const Point there = scene.rect(box).centre();
            return (vertical ? there.y - here.y : there.x - here.x) * (forward ? 1 : -1) <= 1;
        });
    }
    if (choices.empty()) {
        return;
    }
    const BoxId to = std::ranges::min(choices, {}, [&](BoxId box) {
        return std::hypot(scene.rect(box).centre().x - here.x, scene.rect(box).centre().y - here.y);
    });
    std::vector<BoxId> boxes = adds ? selected_ : std::vector<BoxId>();
    std::erase(boxes, to);
    boxes.push_back(to);
    setSelected(std::move(boxes));
    BoxId named = to;
    while (!scene.view[named].node && !scene.view[named].card) {
        named = scene.view[named].children.front();
    }
    bringIntoView({picture_->recorded(scene.view[named].card ? scene.view[named].card->members.front()
                                                             : scene.view[named].node)});
}

} // namespace fusescope
