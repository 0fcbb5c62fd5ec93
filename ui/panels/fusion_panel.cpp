#include "ui/panels/fusion_panel.h"

#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "ui/panels/sheet.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QHeaderView>
#include <QLabel>
#include <QLineEdit>
#include <QScopedValueRollback>
#include <QToolButton>
#include <QTreeView>

#include <format>

namespace fusescope {

FusionPanel::FusionPanel(Document& document, QWidget* parent)
    : QWidget(parent), document_(document), model_(new FusionModel(document, this)), tree_(new QTreeView),
      totals_(new QLabel) {
    tree_->setObjectName("fusions");
    tree_->setAccessibleName(tr("Fusion candidates"));
    tree_->setModel(model_);
    tree_->setFrameShape(QFrame::NoFrame);
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(14);
    tree_->setTextElideMode(Qt::ElideLeft);
    tree_->setContextMenuPolicy(Qt::ActionsContextMenu);
    tree_->header()->setStretchLastSection(false);
    tree_->header()->setDefaultSectionSize(fontMetrics().horizontalAdvance("ok, no gain") + 10);
    tree_->header()->setSectionResizeMode(FusionModel::Place, QHeaderView::Stretch);
    totals_->setObjectName("totals");
    totals_->setTextFormat(Qt::PlainText);
    totals_->setWordWrap(true);
    totals_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    totals_->setContentsMargins(8, 5, 6, 3);

    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(makeFilter());
    layout->addWidget(tree_, 1);
    layout->addWidget(totals_);

    const auto announce = [this](const QModelIndex& index) {
        emit currentChanged();
        if (const auto candidate = model_->candidateAt(index); candidate && !isQuiet_) {
            emit candidateChosen(*candidate);
        }
    };
    connect(tree_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, announce);
    connect(tree_, &QTreeView::clicked, this, announce);
    connect(tree_, &QTreeView::expanded, this, [this](const QModelIndex& index) {
        if (!isQuiet_) {
            expanded_ << model_->ruleAt(index);
        }
    });
    connect(tree_, &QTreeView::collapsed, this,
            [this](const QModelIndex& index) { expanded_.remove(model_->ruleAt(index)); });
    connect(model_, &QAbstractItemModel::modelReset, this, &FusionPanel::restoreRows);
    connect(&document, &Document::recordingChanged, this,
            [this](bool again) { expanded_ = again ? expanded_ : QSet<QString>(); });
    connect(&document, &Document::draftChanged, this, &FusionPanel::refresh);
}

QLayout* FusionPanel::makeFilter() {
    auto* text = new QLineEdit;
    text->setObjectName("filter");
    text->setAccessibleName(tr("Filter the candidates"));
    text->setPlaceholderText(tr("Filter by rule, layer or reason"));
    text->setClearButtonEnabled(true);
    auto* status = new QComboBox;
    status->setObjectName("status");
    status->setAccessibleName(tr("Which candidates to list"));
    status->addItems({tr("All"), tr("Legal"), tr("Blocked"), tr("Ticked"), tr("Estimates"), tr("Failed")});
    const auto apply = [=, this] {
        model_->setFilter(text->text(), static_cast<FusionModel::Status>(status->currentIndex()));
    };
    connect(text, &QLineEdit::textChanged, this, apply);
    connect(status, &QComboBox::currentIndexChanged, this, apply);
    auto* row = new QHBoxLayout;
    row->setContentsMargins(6, 2, 6, 4);
    row->setSpacing(6);
    row->addWidget(text, 1);
    row->addWidget(status);
    return row;
}

void FusionPanel::offer(const QList<QAction*>& buttons, const QList<QAction*>& context) {
    auto* row = new QHBoxLayout;
    row->setContentsMargins(6, 2, 6, 6);
    row->setSpacing(4);
    for (QAction* action : buttons) {
        auto* button = new QToolButton;
        button->setDefaultAction(action);
        button->setObjectName(action->objectName());
        button->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
        row->addWidget(button);
    }
    qobject_cast<QBoxLayout*>(layout())->addLayout(row);
    tree_->addActions(context);
}

std::optional<std::size_t> FusionPanel::current() const {
    return model_->candidateAt(tree_->currentIndex());
}

void FusionPanel::showCandidate(std::size_t candidate) {
    const QScopedValueRollback quiet(isQuiet_, true);
    if (current() != candidate) {
        tree_->setCurrentIndex(model_->indexOf(candidate));
    }
}

/// A short list is shown whole. In a long one, the rules that were open stay open.
void FusionPanel::restoreRows() {
    const QScopedValueRollback quiet(isQuiet_, true);
    int rules = 0;
    for (int row = 0; row < model_->rowCount(); ++row) {
        rules += model_->hasChildren(model_->index(row, 0)) ? 1 : 0;
    }
    for (int row = 0; row < model_->rowCount(); ++row) {
        const QString rule = model_->ruleAt(model_->index(row, 0));
        if (rules == 1 || (rules == 2 && model_->rowCount() == 2) || expanded_.contains(rule) ||
            rule == groupLabel.data()) {
            tree_->expand(model_->index(row, 0));
        }
    }
    emit currentChanged();
}

void FusionPanel::refresh() {
    const Draft& draft = *document_.draft();
    const std::size_t before = draft.fusions().opsBefore;
    double saved = 0;
    for (const RuleTotals& totals : draft.totals) {
        saved += totals.bytesSaved;
    }
    std::string text = draft.choices.plan.empty()
                           ? plural(before, "op") + ", none fused."
                           : std::format("{} → {}", before, plural(draft.opsAfter, "op"));
    if (!draft.choices.plan.empty()) {
        text += std::format("{}; saves an estimated {}.",
                            draft.opsAfter == draft.opsAfterRunnable
                                ? ""
                                : std::format(" ({} without estimates)", draft.opsAfterRunnable),
                            bytesText(saved));
    }
    std::string lowering;
    if (const auto& measured = document_.measured(); measured && measured->draft == document_.draft()) {
        const Check& whole = measured->proof.whole;
        text += !whole.passed                    ? "\nFailed: " + whole.note + "."
                : measured->proof.fusionsRun > 0 ? "\nVerified: " + errorsText(whole) + "."
                                                 : "\n" + verdictText(measured->proof);
        text += whole.timing ? "\nMeasured: " + timingText(*whole.timing) + "." : "";
        if (const auto& saving = measured->proof.saving; saving && !saving->refusal.empty()) {
            text += "\nSaving would be refused: hover here for the reason.";
            lowering += saving->refusal + "\n";
        }
        for (const PassReport& each : measured->proof.lowering) {
            lowering += each.effect + "\n";
            text += each.pass == "layout" ? " With images channels-last." : "";
        }
    }
    text += draft.fusions().unsettled.empty() ? "" : "\n" + unsettledText(draft.fusions());
    totals_->setText(plain(text));
    totals_->setToolTip(lowering.empty() ? QString() : "<p>" + escaped(trimmed(lowering)) + "</p>");
}

} // namespace fusescope
