#include "ui/panels/fusion_row_painter.h"

#include "ui/panels/sheet.h"
#include <QApplication>
#include <QPainter>
#include <QTreeView>

namespace fusescope {
namespace {

constexpr int rowPadding = 3;
constexpr int wrapping = Qt::TextWordWrap | Qt::AlignTop;

QColor verdictInk(const QPalette& palette, const FusionRow& row) {
    const bool isDark = palette.base().color().lightness() < 128;
    if (row.failed || row.result.ends_with("slower")) {
        return {isDark ? "#ff8a80" : "#b3261e"};
    }
    return row.result.ends_with("faster") || row.result == "verified" ? QColor(isDark ? "#5fd3a6" : "#0a7350")
                                                                      : palette.placeholderText().color();
}

/// The right text is whole, and the left one takes what room remains.
void drawEnds(QPainter& painter, QRect line, const QString& left, QColor leftInk, const QString& right,
              QColor rightInk, const QFont& leftFont) {
    const QFont usual = painter.font();
    painter.setPen(rightInk);
    painter.drawText(line, Qt::AlignRight | Qt::AlignVCenter, right);
    line.setRight(line.right() - painter.fontMetrics().horizontalAdvance(right) - 8);
    painter.setPen(leftInk);
    painter.setFont(leftFont);
    painter.drawText(line, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(left, Qt::ElideMiddle, line.width()));
    painter.setFont(usual);
}

} // namespace

FusionRowPainter::FusionRowPainter(QTreeView& tree) : QStyledItemDelegate(&tree), tree_(tree) {}

void FusionRowPainter::paint(QPainter* painter, const QStyleOptionViewItem& option,
                             const QModelIndex& index) const {
    const FusionRow& row = *index.data(rowRole).value<const FusionRow*>();
    QStyleOptionViewItem item = option;
    initStyleOption(&item, index);
    item.text.clear();
    tree_.style()->drawControl(QStyle::CE_ItemViewItem, &item, painter, &tree_);

    const bool isShelf = !index.parent().isValid();
    const bool isMember = index.parent().parent().isValid();
    const QColor ink = option.palette.text().color();
    const QColor muted = option.palette.placeholderText().color();
    const QRect area = option.rect.adjusted(row.isTickable ? tickWidth : 4, rowPadding, -6, -rowPadding);
    QRect line(area.topLeft(), QSize(area.width(), option.fontMetrics.height()));
    QFont heading = option.font;
    heading.setWeight(isMember ? QFont::Normal : QFont::DemiBold);
    painter->save();
    painter->setFont(option.font);
    if (isShelf) {
        drawEnds(*painter, line, plain(row.title), muted,
                 index.row() == 0 && row.isTickable ? tr("traffic saved") : "", muted, heading);
    } else if (isMember && !row.result.empty()) {
        drawEnds(*painter, line, plain(row.title), ink, plain(row.result), verdictInk(option.palette, row),
                 heading);
    } else {
        drawEnds(*painter, line, plain(row.title), ink, plain(row.traffic), isMember ? muted : ink, heading);
    }
    if (!row.place.empty()) {
        line.translate(0, line.height());
        drawEnds(*painter, line, plain(row.place), muted, plain(row.result), verdictInk(option.palette, row),
                 option.font);
    }
    painter->setPen(ink);
    painter->drawText(QRect(line.bottomLeft(), area.bottomRight()), wrapping, plain(row.reason));
    painter->restore();
}

QSize FusionRowPainter::sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const {
    const FusionRow& row = *index.data(rowRole).value<const FusionRow*>();
    const int depth = index.parent().parent().isValid() ? 3 : 2;
    const QRect room(
        0, 0,
        tree_.viewport()->width() - (depth * tree_.indentation()) - (row.isTickable ? tickWidth : 4) - 6, 0);
    const int reason =
        row.reason.empty() ? 0 : option.fontMetrics.boundingRect(room, wrapping, plain(row.reason)).height();
    return {0, (option.fontMetrics.height() * (row.place.empty() ? 1 : 2)) + reason + (2 * rowPadding)};
}

} // namespace fusescope
