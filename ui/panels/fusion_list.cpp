#include "ui/panels/fusion_list.h"

#include "ui/panels/fusion_row_painter.h"
#include "ui/panels/sheet.h"
#include <QMouseEvent>
#include <QScopedValueRollback>

namespace fusescope {

FusionList::FusionList(QWidget* parent) : QTreeWidget(parent) {
    setObjectName("fusions");
    setAccessibleName(tr("Fusion candidates"));
    setFrameShape(QFrame::NoFrame);
    setHeaderHidden(true);
    setIndentation(14);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setVerticalScrollMode(ScrollPerPixel);
    setItemDelegate(new FusionRowPainter(*this));
    QPalette colours = palette(); // A row has inks of its own, which a strong highlight would drown.
    colours.setColor(QPalette::Highlight, QColor(63, 134, 214, 60));
    setPalette(colours);
    connect(this, &QTreeWidget::itemChanged, this, [this](QTreeWidgetItem* item) {
        if (!isQuiet_) {
            emit tickWanted(rowOf(item)->members, item->checkState(0) == Qt::Checked);
        }
    });
}

const FusionRow* FusionList::rowOf(const QTreeWidgetItem* item) {
    return item != nullptr ? item->data(0, FusionRowPainter::rowRole).value<const FusionRow*>() : nullptr;
}

void FusionList::showRows(std::shared_ptr<const std::vector<FusionRow>> rows,
                          const std::vector<std::size_t>& ticks) {
    const QScopedValueRollback quiet(isQuiet_, true);
    if (rows != rows_ || topLevelItemCount() == 0) {
        fill(*invisibleRootItem(), *rows);
        rows_ = std::move(rows);
        scheduleDelayedItemsLayout();
    }
    QTreeWidgetItemIterator item(this);
    for (const std::size_t ticked : ticks) {
        const FusionRow& row = *rowOf(*item);
        (*item++)->setData(0, Qt::CheckStateRole,
                           !row.isTickable                ? QVariant()
                           : ticked == row.members.size() ? Qt::Checked
                           : ticked > 0                   ? Qt::PartiallyChecked
                                                          : Qt::Unchecked);
    }
}

void FusionList::fill(QTreeWidgetItem& parent, const std::vector<FusionRow>& rows) {
    while (parent.childCount() > std::ssize(rows)) {
        delete parent.takeChild(parent.childCount() - 1);
    }
    for (int place = 0; const FusionRow& row : rows) {
        QTreeWidgetItem* item = parent.child(place++);
        const bool isNew = item == nullptr || rowOf(item)->members != row.members;
        item = item != nullptr ? item : new QTreeWidgetItem;
        item->setData(0, FusionRowPainter::rowRole, QVariant::fromValue(&row));
        item->setText(0, plain(row.title));
        item->setToolTip(
            0, "<p>" + escaped(row.place.empty() ? row.title : row.place) +
                   (row.traffic.empty()
                        ? ""
                        : "<br>" + tr("Saves %1 of memory traffic, by estimate.").arg(escaped(row.traffic))) +
                   "</p>");
        if (item->treeWidget() == nullptr) {
            parent.addChild(item);
        }
        fill(*item, row.children);
        if (isNew) {
            item->setExpanded(item->parent() == nullptr && row.isOpen);
            item->setSelected(false);
        }
    }
}

void FusionList::showCandidate(std::optional<std::size_t> candidate) {
    const QScopedValueRollback quiet(isQuiet_, true);
    QTreeWidgetItem* found = nullptr;
    const auto holds = [&](const QTreeWidgetItem* item) {
        return candidate && std::ranges::count(rowOf(item)->members, *candidate) > 0;
    };
    for (QTreeWidgetItemIterator each(this); candidate && *each != nullptr; ++each) {
        const QTreeWidgetItem* parent = (*each)->parent();
        if (parent != nullptr &&
            (parent->parent() == nullptr || (parent->isExpanded() && !parent->isSelected())) &&
            holds(*each)) {
            found = *each;
        }
    }
    if (found == nullptr) {
        clearSelection();
    } else if (!found->isSelected()) {
        setCurrentItem(found);
    }
}

void FusionList::announce() {
    const QTreeWidgetItem* item = selectedItems().value(0);
    if (!isQuiet_ && item != nullptr && item->parent() != nullptr && !rowOf(item)->members.empty()) {
        emit candidateChosen(rowOf(item)->members.front());
    }
}

void FusionList::selectionChanged(const QItemSelection& selected, const QItemSelection& deselected) {
    QTreeWidget::selectionChanged(selected, deselected);
    announce();
}

/// A click on the row that is selected already goes there again.
void FusionList::mousePressEvent(QMouseEvent* event) {
    if (const QTreeWidgetItem* item = itemAt(event->pos()); item != nullptr && item->isSelected()) {
        announce();
    }
    QTreeWidget::mousePressEvent(event);
}

void FusionList::resizeEvent(QResizeEvent* event) {
    QTreeWidget::resizeEvent(event);
    scheduleDelayedItemsLayout(); // Reasons wrap.
}

} // namespace fusescope
