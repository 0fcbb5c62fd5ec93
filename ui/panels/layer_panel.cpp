#include "ui/panels/layer_panel.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QEvent>
#include <QHeaderView>
#include <QScopedValueRollback>
#include <QTreeView>

namespace fusescope {

LayerPanel::LayerPanel(Document& document, QWidget* parent)
    : QWidget(parent), model_(new LayerModel(this)), tree_(new QTreeView) {
    tree_->setObjectName("layers");
    tree_->setAccessibleName(tr("Layers"));
    tree_->setModel(model_);
    tree_->setFrameShape(QFrame::NoFrame);
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(12);
    tree_->setTextElideMode(Qt::ElideLeft);
    tree_->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
    QHeaderView* header = tree_->header();
    header->setStretchLastSection(false);
    header->setDefaultSectionSize(fontMetrics().horizontalAdvance("00.0 MiB") + 10);
    tree_->viewport()->installEventFilter(this);
    header->setSortIndicator(0, Qt::AscendingOrder);
    header->setSortIndicatorShown(true);
    header->setSectionsClickable(true);
    connect(header, &QHeaderView::sortIndicatorChanged, this,
            [this, header, last = 0](int column, Qt::SortOrder order) mutable {
                if (std::exchange(last, column) != column && column > 0 && order == Qt::AscendingOrder) {
                    header->setSortIndicator(column, Qt::DescendingOrder); // People look for the largest.
                } else {
                    model_->sort(column, order);
                    tree_->scrollToTop();
                }
            });

    auto* flat = new QCheckBox(tr("List only the innermost layers"));
    flat->setObjectName("flat");
    flat->setToolTip(tr("Then sort by a column to find the slowest or largest layer of all"));
    auto* footer = new QHBoxLayout;
    footer->setContentsMargins(8, 5, 6, 5);
    footer->addWidget(flat);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(tree_);
    layout->addLayout(footer);

    connect(flat, &QCheckBox::toggled, this, [this](bool checked) {
        tree_->setRootIsDecorated(!checked);
        model_->setFlat(checked);
    });
    connect(&document, &Document::recordingChanged, this,
            [this, &document] { model_->setGraph(document.opened()->graph, document.index()); });
    connect(model_, &QAbstractItemModel::modelReset, this,
            [this] { tree_->setExpanded(model_->index(0, 0), model_->rowCount() == 1); });
    const auto announce = [this](const QModelIndex& index) {
        if (!isQuiet_ && model_->layerAt(index)) {
            emit layerChosen(model_->layerAt(index));
        }
    };
    connect(tree_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [announce](const QItemSelection& rows) {
                announce(rows.isEmpty() ? QModelIndex() : QModelIndex(rows.front().topLeft()));
            });
    connect(tree_, &QTreeView::activated, this, announce);
}

/// The names take the room that whole columns leave, so that no column is cut in two.
bool LayerPanel::eventFilter(QObject* /*watched*/, QEvent* event) {
    if (event->type() == QEvent::Resize) {
        const int room = tree_->viewport()->width();
        const int column = tree_->header()->defaultSectionSize();
        const int shown = std::clamp((room - (2 * column)) / column, 1, model_->columnCount() - 1);
        tree_->header()->resizeSection(0, room - (shown * column));
    }
    return false;
}

void LayerPanel::showLayer(NodeId layer) {
    const QScopedValueRollback quiet(isQuiet_, true);
    if (model_->layerAt(tree_->currentIndex()) != layer) {
        tree_->setCurrentIndex(model_->indexOf(layer));
    }
}

} // namespace fusescope
