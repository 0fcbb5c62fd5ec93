// The graph on screen: pan, zoom, select. It culls down the tree of frames as it paints, which
// QGraphicsView does a thousand times slower at a million nodes.
#pragma once

#include "graph/layout/drawing.h"
#include "ui/document/illustrator.h"

#include <QWidget>

namespace fusescope {

class Canvas : public QWidget {
    Q_OBJECT
public:
    explicit Canvas(QWidget* parent = nullptr);

    /// Shows another recording, fitted.
    void reset(std::shared_ptr<const Picture> picture);
    /// Shows the same recording drawn another way. The selection, or else the box in the middle, stays
    /// where it is on screen.
    void replace(std::shared_ptr<const Picture> picture);

    void select(BoxId box);
    [[nodiscard]] BoxId selection() const { return selection_; }
    /// Rings the boxes of these nodes of the recording, until the selection changes.
    void highlight(std::vector<NodeId> nodes, NodeId obstacle);
    /// Pans, and zooms in if need be, so that the boxes of these nodes can be read.
    void bringIntoView(const std::vector<NodeId>& nodes);

    void fit();
    void zoomBy(double factor);
    [[nodiscard]] double scale() const { return scale_; }
    [[nodiscard]] QPointF toScreen(Point point) const;
    /// Light or dark, as the widget's palette is, unless a style says otherwise.
    [[nodiscard]] Theme theme() const;

signals:
    void selectionChanged();
    /// The user asked to open or close this layer's box, and with `deep` everything inside it.
    void toggled(fusescope::BoxId box, bool deep);

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    [[nodiscard]] Point toScene(QPointF position) const;
    [[nodiscard]] Viewport viewport() const;
    [[nodiscard]] BoxId boxAt(QPointF position) const;
    [[nodiscard]] BoxId anchorBox() const;
    void moveTo(Point scenePoint, QPointF position);
    void zoomAt(QPointF position, double factor);
    void toggle(BoxId box, Qt::KeyboardModifiers modifiers);
    void step(int key);
    void drawSelection(Surface& surface) const;

    std::shared_ptr<const Picture> picture_;
    Point corner_; ///< The scene's point at the widget's top left.
    double scale_ = 1;
    bool fitted_ = true; ///< Untouched since the last fit, so it fits again when the widget is resized.
    BoxId selection_;
    std::vector<NodeId> highlighted_;
    NodeId obstacle_;
    std::optional<QPointF> pressedAt_;
    Point grabbed_;
    bool dragging_ = false;
};

} // namespace fusescope
