// The card that stands beside the selected fusion on the canvas: what it is, and buttons that fuse it.
#pragma once

#include "ui/canvas/canvas.h"
#include "ui/document/document.h"
#include "ui/panels/sheet.h"
#include <QFrame>

class QLabel;
class QPushButton;

namespace fusescope {

class FusionCard : public QFrame {
    Q_OBJECT
public:
    FusionCard(Document& document, Canvas& canvas);

    /// Hides for none.
    void showCandidate(std::optional<std::size_t> candidate);

signals:
    void followed(fusescope::Target target, std::size_t number);
    void stepWanted(bool forward);

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void place();
    void tick(bool all);

    Document& document_;
    Canvas& canvas_;
    std::optional<std::size_t> candidate_;
    std::optional<QPoint> offset_; ///< From the top of the fusion, with which it moves.
    QLabel* title_;
    QLabel* text_;
    QPushButton* one_;
    QPushButton* all_;
};

} // namespace fusescope
