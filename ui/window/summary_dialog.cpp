#include "ui/window/summary_dialog.h"

#include "graph/core/text.h"
#include "graph/export/summary.h"
#include "graph/fusion/plan/apply.h"
#include "ui/panels/sheet.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QHeaderView>
#include <QLabel>
#include <QTableWidget>

namespace fusescope {
namespace {

class SummaryDialog : public QDialog {
public:
    SummaryDialog(QWidget* parent, const Document& document) : QDialog(parent) {
        setAttribute(Qt::WA_DeleteOnClose);
        setWindowTitle(tr("Summary"));
        resize(940, 640);
        by_->setObjectName("by");
        by_->addItems({tr("By layer"), tr("By op"), tr("By class"), tr("By source line")});
        fold_->setChecked(true);
        cells_->setObjectName("summary");
        cells_->setEditTriggers(QAbstractItemView::NoEditTriggers);
        cells_->setSelectionBehavior(QAbstractItemView::SelectRows);
        cells_->setAlternatingRowColors(true);
        cells_->setShowGrid(false);
        cells_->setWordWrap(false);
        cells_->verticalHeader()->hide();
        cells_->verticalHeader()->setDefaultSectionSize(cells_->fontMetrics().height() + 6);
        remark_->setForegroundRole(QPalette::PlaceholderText);
        totals_->setVerticalSpacing(3);

        auto* controls = new QHBoxLayout;
        controls->addWidget(by_);
        controls->addWidget(fold_);
        controls->addWidget(ranked_, 1);
        auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
        auto* column = new QVBoxLayout(this);
        column->addLayout(totals_);
        column->addLayout(controls);
        column->addWidget(cells_, 1);
        column->addWidget(remark_);
        column->addWidget(buttons);
        connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
        connect(by_, &QComboBox::currentIndexChanged, this, &SummaryDialog::refresh);
        connect(fold_, &QCheckBox::toggled, this, &SummaryDialog::refresh);
        connect(ranked_, &QCheckBox::toggled, this, &SummaryDialog::refresh);
        connect(&document, &Document::recordingChanged, this, [this, &document] { follow(document); });
        follow(document);
    }

private:
    void follow(const Document& document) {
        opened_ = document.opened();
        draft_ = document.isSearched() ? document.draft() : nullptr;
        depth_ = document.options().view.depth;
        refresh();
    }

    void refresh() {
        static constexpr std::size_t mostRows = 3000;
        const SummaryOptions options{depth_, static_cast<GroupBy>(by_->currentIndex()),
                                     ranked_->isChecked() ? std::optional(mostRows) : std::nullopt,
                                     fold_->isChecked()};
        fold_->setEnabled(options.by == GroupBy::Layer);
        ranked_->setVisible(options.by == GroupBy::Layer);
        remark_->setText(tr("Summing up…"));
        summing_.start([this, options, opened = opened_, draft = draft_](const Job::Channel&) {
            std::optional<double> peakAfter;
            if (draft) {
                peakAfter = fusedPeak(opened->graph, draft->fusions(), draft->choices.planOrDefault());
            }
            Summary summary(*opened->graph, peakAfter, options);
            QString remark = plain(summary.remark());
            if (summary.rows.size() > mostRows) {
                remark += tr(" These are the first %1 of %2 rows.").arg(mostRows).arg(summary.rows.size());
                summary.rows.resize(mostRows);
            }
            return [this, remark, table = summary.table(), totals = summary.totals(), by = options.by] {
                remark_->setText(remark);
                showTotals(totals);
                showTable(table, by == GroupBy::Layer ? 2 : 1);
            };
        });
    }

    void showTotals(const std::vector<std::pair<std::string, std::string>>& totals) {
        while (totals_->rowCount() > 0) {
            totals_->removeRow(0);
        }
        for (const auto& [name, value] : totals) {
            auto* label = new QLabel(plain(trimmed(value)));
            label->setTextFormat(Qt::PlainText);
            label->setTextInteractionFlags(Qt::TextSelectableByMouse);
            label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
            totals_->addRow(new QLabel("<b>" + escaped(name) + "</b>"), label);
        }
    }

    void showTable(const std::vector<std::vector<std::string>>& table, int leftColumns) {
        cells_->setRowCount(static_cast<int>(table.size()) - 1);
        cells_->setColumnCount(static_cast<int>(table.front().size()));
        for (int row = -1; const std::vector<std::string>& texts : table) {
            for (int column = 0; const std::string& text : texts) {
                auto* item = new QTableWidgetItem(plain(text));
                item->setTextAlignment((column < leftColumns ? Qt::AlignLeft : Qt::AlignRight) |
                                       Qt::AlignVCenter);
                row < 0 ? cells_->setHorizontalHeaderItem(column, item) : cells_->setItem(row, column, item);
                ++column;
            }
            ++row;
        }
        cells_->resizeColumnsToContents();
        cells_->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Stretch);
    }

    std::shared_ptr<const Opened> opened_;
    std::shared_ptr<const Draft> draft_; ///< Null before the search for fusions.
    std::optional<std::uint32_t> depth_;
    QFormLayout* totals_ = new QFormLayout;
    QComboBox* by_ = new QComboBox;
    QCheckBox* fold_ = new QCheckBox(tr("&Fold repeats"));
    QCheckBox* ranked_ = new QCheckBox(tr("&Slowest first"));
    QTableWidget* cells_ = new QTableWidget;
    QLabel* remark_ = new QLabel;
    Job summing_;
};

} // namespace

void showSummary(QWidget* parent, const Document& document) {
    (new SummaryDialog(parent, document))->show();
}

} // namespace fusescope
