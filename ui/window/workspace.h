// The middle of the window once something is open: breadcrumbs, find, and one canvas or two.
#pragma once

#include "ui/canvas/canvas.h"
#include "ui/document/document.h"

class QLabel;

namespace fusescope {

class FindBar;

class Workspace : public QWidget {
    Q_OBJECT
public:
    explicit Workspace(Document& document, QWidget* parent = nullptr);

    [[nodiscard]] Canvas& canvas() const { return *canvas_; }
    /// The original beside the fused graph, or the earlier side of a diff.
    [[nodiscard]] Canvas& twin() const { return *twin_; }
    [[nodiscard]] FindBar& findBar() const { return *findBar_; }

    /// Gives the canvases the document's pictures.
    void showPictures(bool isNewRecording, bool again);
    /// Shows the layers around a node of the recording.
    void showPath(NodeId node);

signals:
    void crumbClicked(fusescope::NodeId layer);

private:
    /// Makes the other canvas show what this one does.
    void lead(const Canvas& leader);

    Document& document_;
    Canvas* canvas_;
    Canvas* twin_;
    QWidget* twinSide_;
    QLabel* heading_;
    QLabel* twinHeading_;
    QLabel* crumbs_;
    FindBar* findBar_;
    std::shared_ptr<const Comparison> shownComparison_;
    bool isFollowing_ = false;
};

} // namespace fusescope
