#include "ui/window/summary_dialog.h"

#include "graph/core/text.h"
#include "ui/panels/sheet.h"
#include <QDialog>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QHeaderView>
#include <QLabel>
#include <QTableWidget>

namespace fusescope {

void showSummaryTable(QWidget* parent, const std::vector<std::vector<std::string>>& table,
                      const std::vector<std::pair<std::string, std::string>>& totals) {
    auto* dialog = new QDialog(parent);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(QObject::tr("Summary"));
    dialog->resize(940, 640);
    auto* form = new QFormLayout(dialog);
    form->setVerticalSpacing(3);
    for (const auto& [name, value] : totals) {
        auto* label = new QLabel(plain(trimmed(value)));
        label->setTextFormat(Qt::PlainText);
        label->setTextInteractionFlags(Qt::TextSelectableByMouse);
        label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
        form->addRow(new QLabel("<b>" + escaped(name) + "</b>"), label);
    }
    auto* cells =
        new QTableWidget(static_cast<int>(table.size()) - 1, static_cast<int>(table.front().size()));
    cells->setObjectName("summary");
    cells->setEditTriggers(QAbstractItemView::NoEditTriggers);
    cells->setSelectionBehavior(QAbstractItemView::SelectRows);
    cells->setAlternatingRowColors(true);
    cells->setShowGrid(false);
    cells->setWordWrap(false);
    cells->verticalHeader()->hide();
    cells->verticalHeader()->setDefaultSectionSize(cells->fontMetrics().height() + 6);
    for (int row = -1; const std::vector<std::string>& texts : table) {
        for (int column = 0; const std::string& text : texts) {
            auto* item = new QTableWidgetItem(plain(text));
            item->setTextAlignment((column < 2 ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
            row < 0 ? cells->setHorizontalHeaderItem(column, item) : cells->setItem(row, column, item);
            ++column;
        }
        ++row;
    }
    cells->resizeColumnsToContents();
    cells->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Stretch);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    QObject::connect(buttons, &QDialogButtonBox::rejected, dialog, &QDialog::reject);
    form->addRow(cells);
    form->addRow(buttons);
    dialog->show();
}

} // namespace fusescope
