// The graph on screen: pan, zoom, select. It culls down the tree of frames as it paints, which
// QGraphicsView does a thousand times slower at a million nodes.
#pragma once

#include "graph/api/illustrator.h"
#include "graph/layout/drawing.h"

#include <QWidget>

namespace fusescope {

class Minimap;

class PictureWidget : public QWidget {
    Q_OBJECT
public:
    explicit PictureWidget(QWidget* parent = nullptr);

    /// Shows another recording, fitted unless `keepsPlace`.
    void reset(std::shared_ptr<const Picture> picture, bool keepsPlace = false);
    /// Shows the same recording drawn another way. The selection, or else the box in the middle, stays
    /// where it is on screen.
    void replace(std::shared_ptr<const Picture> picture);
    [[nodiscard]] const std::shared_ptr<const Picture>& picture() const { return picture_; }

    void select(BoxId box);
    /// The box that was selected last.
    [[nodiscard]] BoxId selection() const { return selected_.empty() ? BoxId() : selected_.back(); }
    [[nodiscard]] const std::vector<BoxId>& selected() const { return selected_; }
    /// Rings the boxes of these nodes of the recording, until the selection changes. The obstacle, and the
    /// edges that join it to them, are red.
    void highlight(std::vector<NodeId> nodes, NodeId obstacle);
    /// Fades all else, until the picture changes. Null shows everything.
    void setSpotlight(std::shared_ptr<const Spotlight> spotlight);
    /// Pans, and zooms in if need be, so that the boxes of these nodes can be read.
    void bringIntoView(const std::vector<NodeId>& nodes);
    void centreOn(Point point);

    void fit();
    void zoomBy(double factor);
    void setMinimapShown(bool shown);
    [[nodiscard]] double scale() const { return scale_; }
    [[nodiscard]] Viewport viewport() const;
    [[nodiscard]] QPointF toScreen(Point point) const;
    [[nodiscard]] std::optional<std::size_t> hoveredLink() const { return hovered_; }
    /// Light or dark, as the widget's palette is, unless a style says otherwise.
    [[nodiscard]] Theme theme() const;

signals:
    void selectionChanged();

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

    /// More boxes than this are not selected or ringed at once.
    static constexpr std::size_t mostRinged = 2000;

    [[nodiscard]] Point toScene(QPointF position) const;
    [[nodiscard]] BoxId boxAt(QPointF position) const;
    [[nodiscard]] BoxId anchorBox() const;
    [[nodiscard]] std::vector<std::size_t> blockedLinks() const;
    void moveTo(Point scenePoint, QPointF position);
    void zoomAt(QPointF position, double factor);
    void setSelected(std::vector<BoxId> boxes);

    void drawSelection(Surface& surface) const;

    std::shared_ptr<const Picture> picture_;
    std::shared_ptr<const Spotlight> spotlight_;
    Minimap* minimap_;
    bool wantsMinimap_ = true;
    Point corner_; ///< The scene's point at the widget's top left.
    double scale_ = 1;
    bool fitted_ = true; ///< Untouched since the last fit, so it fits again when the widget is resized.
    std::vector<BoxId> selected_;
    std::vector<NodeId> highlighted_;
    NodeId obstacle_;
    std::optional<std::size_t> hovered_;

    std::optional<Rect> band_; ///< What Shift and a drag have swept.
};

} // namespace fusescope
