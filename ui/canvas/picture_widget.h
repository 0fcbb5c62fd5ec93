// The graph on screen: pan, zoom, select. It culls down the tree of frames as it paints, which
// QGraphicsView does a thousand times slower at a million nodes.
#pragma once

#include "graph/api/illustrator.h"
#include "graph/layout/legend.h"
#include "graph/layout/picking.h"

#include <QWidget>

namespace fusescope {

class Minimap;

class PictureWidget : public QWidget {
    Q_OBJECT
public:
    explicit PictureWidget(QWidget* parent = nullptr);

    /// Shows another recording: unless `keepsPlace`, from its top and at a size that can be read.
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
    /// Takes the other's zoom, and puts what that has in its middle here too. `counterpart` gives this
    /// picture's node of the recording for one of the other's.
    void follow(const PictureWidget& other, const std::function<NodeId(NodeId)>& counterpart);
    /// On screen, around what is selected or ringed. Empty if nothing is.
    [[nodiscard]] QRectF markedArea() const;
    [[nodiscard]] double legendHeight() const;

    void fit();
    /// For fitting two pictures at one scale. Both need a picture.
    [[nodiscard]] double fittingScale() const;
    void fitAt(double scale);
    [[nodiscard]] bool isFitted() const { return rest_ == Rest::Fitted; }
    void zoomBy(double factor);
    void setMinimapShown(bool shown);
    [[nodiscard]] double scale() const { return scale_; }
    [[nodiscard]] Viewport viewport() const;
    [[nodiscard]] QPointF toScreen(Point point) const;
    /// Those of the selected boxes, or the one that was clicked.
    [[nodiscard]] std::vector<std::size_t> selectedLinks() const;
    /// Light or dark, as the widget's palette is, unless a style says otherwise.
    [[nodiscard]] Theme theme() const;

signals:
    void selectionChanged();
    /// It was panned or zoomed.
    void moved();
    void resized();

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

    /// More boxes than this are not selected or ringed at once.
    static constexpr std::size_t mostRinged = 2000;

    [[nodiscard]] Point toScene(QPointF position) const;
    [[nodiscard]] BoxId boxAt(QPointF position) const;
    [[nodiscard]] BoxId anchorBox() const;
    [[nodiscard]] BoxId middleBox() const;
    [[nodiscard]] Legend legendDetail() const { return width() < 500 ? Legend::Brief : Legend::Full; }
    void showStart();
    void keepTitleInView(BoxId layer);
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
    /// Until the user moves it, a view is made again when the widget is resized.
    enum class Rest : std::uint8_t { AtStart, Fitted, Moved };
    Rest rest_ = Rest::AtStart;
    std::vector<BoxId> selected_;
    std::vector<NodeId> highlighted_;
    NodeId obstacle_;
    std::optional<std::size_t> hovered_;
    std::optional<std::size_t> clickedLink_;
    std::optional<Control> control_; ///< Under the pointer.

    std::optional<Rect> band_; ///< What Shift and a drag have swept.
};

} // namespace fusescope
