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
    /// A click on the box of a region's chip.
    void ticked(fusescope::BoxId region);
    /// A click on the count of the regions in a closed layer.
    void countClicked(fusescope::BoxId layer, QPoint globalPosition);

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
    void hover(std::optional<std::size_t> link, std::optional<Control> control);
    void hoverAt(QPointF position);
    [[nodiscard]] std::string tooltipAt(QPointF position) const;
    void use(Control control, const QMouseEvent& event);
    void toggle(BoxId box, Qt::KeyboardModifiers modifiers);
    void step(int key, bool adds);

    std::optional<QPointF> pressedAt_;
    Point grabbed_;
    bool dragging_ = false;
    bool usedControl_ = false; ///< With the last click.
};

} // namespace fusescope
