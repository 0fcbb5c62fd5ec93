#include "ui/panels/fusion_panel.h"

#include "graph/core/text.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QPushButton>
#include <QTreeView>

#include <format>

namespace fusescope {

FusionPanel::FusionPanel(Document& document, QWidget* parent)
    : QWidget(parent), document_(document), model_(new FusionModel(document, this)), tree_(new QTreeView),
      totals_(new QLabel), all_(new QPushButton(tr("Fuse all"))), none_(new QPushButton(tr("None"))) {
    tree_->setObjectName("fusions");
    tree_->setAccessibleName(tr("Fusion candidates"));
    tree_->setModel(model_);
    tree_->setFrameShape(QFrame::NoFrame);
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(14);
    tree_->header()->setStretchLastSection(false);
    tree_->header()->setSectionResizeMode(FusionModel::Place, QHeaderView::Stretch);
    tree_->header()->resizeSection(FusionModel::Gain, tree_->header()->sectionSizeHint(FusionModel::Gain));

    auto* footer = new QHBoxLayout;
    footer->setContentsMargins(8, 4, 6, 4);
    footer->setSpacing(6);
    footer->addWidget(totals_, 1);
    footer->addWidget(all_);
    footer->addWidget(none_);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(tree_);
    layout->addLayout(footer);

    const auto announce = [this](const QModelIndex& index) {
        if (const auto candidate = model_->candidateAt(index)) {
            emit candidateChosen(*candidate);
        }
    };
    connect(tree_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, announce);
    connect(tree_, &QTreeView::clicked, this, announce);
    connect(model_, &QAbstractItemModel::modelReset, this, [this] {
        if (model_->rowCount() <= 2) { // More rules are better seen side by side.
            tree_->expandAll();
        }
    });
    connect(all_, &QPushButton::clicked, this, [this] { setPlan(document_.fusions()->defaultPlan); });
    connect(none_, &QPushButton::clicked, this, [this] { setPlan({}); });
    connect(&document, &Document::optionsChanged, this, &FusionPanel::refresh);
    refresh();
}

void FusionPanel::setPlan(Plan plan) {
    PictureOptions options = document_.options();
    options.plan = std::move(plan);
    document_.setOptions(options);
}

void FusionPanel::refresh() {
    const Fusions* fusions = document_.fusions();
    const Plan& plan = document_.options().plan;
    all_->setEnabled(fusions != nullptr && plan != fusions->defaultPlan);
    none_->setEnabled(!plan.empty());
    if (fusions == nullptr || fusions->candidates.empty()) {
        totals_->setText(tr("No candidates"));
        return;
    }
    std::size_t left = fusions->opsBefore;
    for (const std::size_t candidate : plan) {
        left -= fusions->candidates[candidate].opsRemoved;
    }
    totals_->setText(QString::fromStdString(
        plan.empty() ? plural(left, "op") : std::format("{} → {}", fusions->opsBefore, plural(left, "op"))));
}

} // namespace fusescope
