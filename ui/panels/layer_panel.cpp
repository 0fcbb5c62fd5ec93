#include "ui/panels/layer_panel.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QEvent>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>
#include <QTreeView>

namespace fusescope {
namespace {

/// A bar behind each figure, as long as its share of the pass.
class CostBars : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override {
        QRectF bar = QRectF(option.rect).adjusted(2, 2, -1, -2);
        bar.setWidth(bar.width() * std::min(index.data(LayerModel::shareRole).toDouble(), 1.0));
        painter->fillRect(bar, QColor(0xE8, 0x96, 0x20, 105));
        QStyledItemDelegate::paint(painter, option, index);
    }
};

} // namespace

LayerPanel::LayerPanel(Document& document, QWidget* parent)
    : QWidget(parent), model_(new LayerModel(this)), tree_(new QTreeView) {
    tree_->setObjectName("layers");
    tree_->setAccessibleName(tr("Layers"));
    tree_->setModel(model_);
    tree_->setFrameShape(QFrame::NoFrame);
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(12);
    tree_->setTextElideMode(Qt::ElideLeft);
    tree_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    tree_->setItemDelegate(new CostBars(this));
    QHeaderView* header = tree_->header();
    header->setStretchLastSection(false);
    header->setDefaultSectionSize(fontMetrics().horizontalAdvance("Cold time") + 14);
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

    auto* flat = new QCheckBox(tr("Innermost only"));
    flat->setObjectName("flat");
    flat->setToolTip(tr("Then sort by a column to find the slowest or largest layer of all"));
    auto* footer = new QHBoxLayout;
    footer->setContentsMargins(8, 5, 6, 5);
    footer->addWidget(flat, 1);
    auto* cost = new QComboBox;
    cost->setObjectName("cost");
    cost->setAccessibleName(tr("The cost to show"));
    cost->setToolTip(tr("The cost to show. A wider panel shows several."));
    cost->addItems({tr("Time"), tr("FLOPs"), tr("Params"), tr("Bytes")});
    footer->addWidget(cost);
    connect(cost, &QComboBox::currentIndexChanged, this, [this](int choice) {
        cost_ = choice + 1;
        fitColumns();
    });
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    auto* note = new QLabel;
    note->setObjectName("layersNote");
    note->setContentsMargins(6, 0, 0, 3);
    note->setForegroundRole(QPalette::PlaceholderText);
    note->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    note->hide();
    connect(&document, &Document::draftChanged, note, [note, &document] {
        const bool isFused = !document.draft()->choices.plan.empty();
        const bool isStep = document.opened()->graph->isTrainingStep();
        note->setText(isStep ? (isFused ? tr("Forward and backward, before fusing")
                                        : tr("Forward and backward together"))
                             : tr("As recorded, before fusing"));
        note->setVisible(isFused || isStep);
    });
    layout->addWidget(note);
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

bool LayerPanel::eventFilter(QObject* /*watched*/, QEvent* event) {
    if (event->type() == QEvent::Resize) {
        fitColumns();
    }
    return false;
}

/// The names take the room that whole columns leave, and a column that does not fit is hidden.
void LayerPanel::fitColumns() {
    const int room = tree_->viewport()->width();
    const int width = tree_->header()->defaultSectionSize();
    const int shown = std::clamp((room - (2 * width)) / width, 1, model_->columnCount() - 1);
    for (int column = 1; column < model_->columnCount(); ++column) {
        tree_->setColumnHidden(column, column != cost_ && column > (cost_ > shown ? shown - 1 : shown));
    }
    tree_->header()->resizeSection(0, room - (shown * width));
}

void LayerPanel::showLayer(NodeId layer) {
    const QScopedValueRollback quiet(isQuiet_, true);
    if (model_->layerAt(tree_->currentIndex()) != layer) {
        tree_->setCurrentIndex(model_->indexOf(layer));
    }
}

} // namespace fusescope
