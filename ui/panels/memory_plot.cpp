#include "ui/panels/memory_plot.h"

#include "graph/core/text.h"
#include "graph/export/report.h"
#include "ui/panels/sheet.h"

#include <QMouseEvent>
#include <QPainter>

#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// The smallest of 1, 2 or 5 times a power of ten that is no less than `least`.
double roundStep(double least) {
    const double power = std::pow(10, std::floor(std::log10(std::max(least, 1.0))));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

} // namespace

MemoryPlot::MemoryPlot(Document& document, QWidget* parent) : QWidget(parent), document_(document) {
    setAccessibleName(tr("Memory over the pass"));
    setMouseTracking(true);
    setFocusPolicy(Qt::StrongFocus);
    setMinimumHeight(110);
    connect(&document, &Document::recordingChanged, this, [this] {
        marked_ = {};
        hovered_.reset();
    });
    connect(&document, &Document::pictureChanged, this, [this] {
        setAccessibleDescription(caption());
        update();
    });
}

void MemoryPlot::showOp(NodeId op) {
    marked_ = op;
    update();
}

QRectF MemoryPlot::area() const {
    return QRectF(rect()).adjusted(fontMetrics().horizontalAdvance("000 MB") + 16,
                                   fontMetrics().height() + 16, -14, -fontMetrics().height() - 8);
}

std::span<const Index::Bar> MemoryPlot::bars() const {
    return document_.index() ? document_.index()->memory : std::span<const Index::Bar>();
}

std::size_t MemoryPlot::barAt(double x) const {
    const auto count = static_cast<double>(bars().size());
    return static_cast<std::size_t>(std::clamp((x - area().left()) / area().width() * count, 0.0, count - 1));
}

std::size_t MemoryPlot::barOf(NodeId op) const {
    const std::vector<NodeId>& ops = document_.opened()->graph->ops();
    const auto position = static_cast<std::size_t>(std::ranges::lower_bound(ops, op) - ops.begin());
    return std::min(position * bars().size() / ops.size(), bars().size() - 1);
}

QString MemoryPlot::caption() const {
    if (bars().empty()) {
        return tr("The pass ran no op.");
    }
    const Graph& graph = *document_.opened()->graph;
    if (hovered_) {
        return plain(fmt::format("{} at {}", bytesText(bars()[*hovered_].bytes),
                                 whereText(graph, bars()[*hovered_].op)));
    }
    const MemoryUse& memory = document_.index()->findings.memory;
    if (memory.training) {
        const bool isNarrow = width() < fontMetrics().averageCharWidth() * 80; // The key shares this line.
        return plain(fmt::format("Peak {}{}", bytesText(memory.training->total[memory.training->peak]),
                                 isNarrow ? "" : " in all"));
    }
    const Index& shown = *document_.picture()->shown->index;
    return plain(fmt::format("Peak {}{}, during {}", bytesText(memory.peak),
                             &shown != document_.index().get()
                                 ? fmt::format(" ({} fused, the line)", bytesText(shown.findings.memory.peak))
                                 : "",
                             whereText(graph, memory.peakOp)));
}

void MemoryPlot::drawAxes(QPainter& painter, double top) const {
    const QRectF plot = area();
    const double line = fontMetrics().height();
    const double bytes = roundStep(top * 1.5 * line / plot.height());
    for (int tick = 0; tick * bytes <= top; ++tick) {
        const double y = plot.bottom() - (plot.height() * tick * bytes / top);
        painter.fillRect(QRectF(plot.left() - 3, y, plot.width() + 3, 1), palette().mid());
        painter.drawText(QRectF(0, y - (line / 2), plot.left() - 6, line), Qt::AlignRight,
                         tick == 0 ? "0" : plain(bytesText(tick * bytes)));
    }
    const auto count = static_cast<double>(document_.opened()->graph->ops().size());
    const double ops = roundStep(count * 90 / plot.width());
    for (int tick = 0; tick * ops < count; ++tick) {
        const double x = plot.left() + (plot.width() * tick * ops / count);
        painter.fillRect(QRectF(x, plot.bottom(), 1, 4), palette().mid());
        painter.drawText(QRectF(x - 45, plot.bottom() + 4, 90, line), Qt::AlignHCenter,
                         tick == 0 ? tr("op 0") : plain(grouped(tick * ops)));
    }
}

/// Each use is drawn with all those below it, from the top of the stack down, and named at the end of the
/// caption's line.
void MemoryPlot::drawUses(QPainter& painter, const TrainingMemory& memory, double top) const {
    constexpr std::array<QRgb, usesInOrder.size()> colours{0x8B96AB, 0xC2569A, 0x009E73, 0xE69F00, 0x3F8FD0};
    const QRectF plot = area();
    const double step = plot.width() / static_cast<double>(bars().size());
    double keyEnd = width() - 14;
    for (std::size_t layer = usesInOrder.size(); layer-- > 0;) {
        QPolygonF outline{plot.bottomLeft()};
        bool isUsed = false;
        for (double x = plot.left(); const Index::Bar& bar : bars()) {
            const BytesByUse bytes = memory.at(document_.opened()->graph->positionOf(bar.op));
            double sum = 0;
            std::ranges::for_each(usesInOrder | std::views::take(layer + 1),
                                  [&](Use use) { sum += bytes.at(static_cast<std::size_t>(use)); });
            isUsed = isUsed || bytes.at(static_cast<std::size_t>(usesInOrder.at(layer))) > 0;
            const double y = plot.bottom() - (plot.height() * sum / top);
            outline << QPointF(x, y) << QPointF(x + step, y);
            x += step;
        }
        painter.setPen(Qt::NoPen);
        painter.setBrush(QColor(colours.at(layer)));
        painter.drawPolygon(outline << plot.bottomRight());
        const QString name = plain(useNames.at(static_cast<std::size_t>(usesInOrder.at(layer))));
        keyEnd -= isUsed ? fontMetrics().horizontalAdvance(name) + 22 : 0;
        if (isUsed && !hovered_ && keyEnd > fontMetrics().horizontalAdvance(caption()) + 5) {
            painter.drawRect(QRectF(keyEnd + 9, fontMetrics().ascent() - 4, 9, 9));
            painter.setPen(palette().text().color());
            painter.drawText(QPointF(keyEnd + 22, fontMetrics().ascent() + 5), name);
        }
    }
}

void MemoryPlot::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), palette().base());
    painter.drawText(10, fontMetrics().ascent() + 5,
                     fontMetrics().elidedText(caption(), Qt::ElideRight, width() - 20));
    if (bars().empty()) {
        return;
    }
    const Picture& picture = *document_.picture();
    const Index& shown = *picture.shown->index;
    const QRectF plot = area();
    const auto& training = document_.index()->findings.memory.training;
    const double top =
        training ? std::max(training->total[training->peak], 1.0)
                 : std::max({document_.index()->findings.memory.peak, shown.findings.memory.peak, 1.0});
    const double step = plot.width() / static_cast<double>(bars().size());
    const auto at = [&](std::size_t bar, double bytes) {
        return QPointF(plot.left() + (step * static_cast<double>(bar)),
                       plot.bottom() - (plot.height() * bytes / top));
    };
    painter.setPen(palette().placeholderText().color());
    drawAxes(painter, top);
    QPolygonF outline{plot.bottomLeft()};
    for (std::size_t bar = 0; bar < bars().size(); ++bar) {
        outline << at(bar, bars()[bar].bytes) << at(bar + 1, bars()[bar].bytes);
    }
    painter.setPen(Qt::NoPen);
    painter.setBrush(QColor(0x3F, 0x8F, 0xD0, 130));
    painter.drawPolygon(outline << plot.bottomRight());
    if (training) {
        drawUses(painter, *training, top);
    } else if (&shown != document_.index().get()) {
        QPolygonF line;
        for (const Index::Bar& bar : shown.memory) {
            if (const NodeId op = picture.recorded(bar.op)) {
                const QPointF point = at(barOf(op), bar.bytes);
                line << QPointF(std::max(point.x(), line.isEmpty() ? 0 : line.back().x()),
                                line.isEmpty() ? point.y() : line.back().y());
                line << QPointF(line.back().x(), point.y());
            }
        }
        painter.setPen(QPen(QColor(0xE0, 0x70, 0x10), 1.5));
        painter.drawPolyline(line << QPointF(plot.right(), line.isEmpty() ? plot.bottom() : line.back().y()));
    }
    for (const auto& bar : {hovered_, marked_ ? std::optional(barOf(marked_)) : std::nullopt}) {
        if (bar) {
            painter.fillRect(QRectF(at(*bar, top).x() + (step / 2) - 0.5, plot.top(), 1, plot.height()),
                             palette().text());
        }
    }
}

void MemoryPlot::mousePressEvent(QMouseEvent* event) {
    if (!bars().empty()) {
        emit opChosen(bars()[barAt(event->position().x())].op);
    }
}

void MemoryPlot::mouseMoveEvent(QMouseEvent* event) {
    hovered_ = bars().empty() ? std::nullopt : std::optional(barAt(event->position().x()));
    update();
}

void MemoryPlot::leaveEvent(QEvent* /*event*/) {
    hovered_.reset();
    update();
}

void MemoryPlot::keyPressEvent(QKeyEvent* event) {
    const bool forward = event->key() == Qt::Key_Right;
    if (bars().empty() || (!forward && event->key() != Qt::Key_Left)) {
        QWidget::keyPressEvent(event);
        return;
    }
    const std::size_t bar = barOf(marked_ ? marked_ : document_.index()->findings.memory.peakOp);
    emit opChosen(bars()[!marked_  ? bar
                         : forward ? std::min(bar + 1, bars().size() - 1)
                                   : bar - std::min<std::size_t>(bar, 1)]
                      .op);
}

} // namespace fusescope
