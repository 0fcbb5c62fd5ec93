// What the mouse and the keys do on the canvas.
#pragma once

#include "ui/canvas/picture_widget.h"

namespace fusescope {

class Canvas : public PictureWidget {
    Q_OBJECT

public:
    using PictureWidget::PictureWidget;

signals:
    /// The user asked to open or close this layer's box, and with `deep` everything inside it.
    void toggled(fusescope::BoxId box, bool deep);
    /// A click on an edge. The node is of the picture's graph.
    void linkClicked(fusescope::NodeId node);
    void backWanted();

protected:
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void selectWithin(const Rect& area);
    void hover(std::optional<std::size_t> link);
    void toggle(BoxId box, Qt::KeyboardModifiers modifiers);
    void step(int key, bool adds);

    std::optional<QPointF> pressedAt_;
    Point grabbed_;
    bool dragging_ = false;
};

} // namespace fusescope
