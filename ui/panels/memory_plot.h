// The bytes of activations that are live as the pass runs, as recorded and as fused. For a training step, all
// memory by its use.
#pragma once

#include "graph/api/index.h"
#include "ui/document/document.h"

#include <QWidget>

namespace fusescope {

class MemoryPlot : public QWidget {
    Q_OBJECT
public:
    explicit MemoryPlot(Document& document, QWidget* parent = nullptr);

    /// Marks where an op of the recording is.
    void showOp(NodeId op);
    [[nodiscard]] QSize sizeHint() const override { return {400, 160}; }

signals:
    void opChosen(fusescope::NodeId op);

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    [[nodiscard]] QRectF area() const;
    [[nodiscard]] std::span<const Index::Bar> bars() const;
    [[nodiscard]] std::size_t barAt(double x) const;
    [[nodiscard]] std::size_t barOf(NodeId op) const;
    [[nodiscard]] QString caption() const;
    void drawUses(QPainter& painter, const TrainingMemory& memory, double top) const;
    void drawAxes(QPainter& painter, double top) const;

    Document& document_;
    NodeId marked_;
    std::optional<std::size_t> hovered_;
};

} // namespace fusescope
