#include "ui/panels/change_list.h"

#include "graph/api/index.h"
#include "graph/core/text.h"
#include "graph/export/diff_report.h"
#include "graph/export/report.h"
#include "ui/panels/sheet.h"

#include <QHeaderView>

#include <fmt/format.h>

namespace fusescope {

ChangeList::ChangeList(Document& document, QWidget* parent) : QTreeWidget(parent), document_(document) {
    setObjectName("changes");
    setAccessibleName(tr("Changes"));
    setHeaderLabels({tr("Change"), tr("What"), tr("How")});
    setRootIsDecorated(false);
    setUniformRowHeights(true);
    setFrameShape(QFrame::NoFrame);
    header()->resizeSection(0, 110);
    header()->resizeSection(1, 260);
    connect(&document, &Document::pictureChanged, this, &ChangeList::refresh);
    connect(this, &QTreeWidget::currentItemChanged, this, [this](const QTreeWidgetItem* item) {
        if (const QVariant row = item != nullptr ? item->data(0, Qt::UserRole) : QVariant();
            row.isValid() && listed_ && listed_ == document_.comparison()) {
            const Diff::Entry& entry = listed_->diff->entries[row.toUInt()];
            emit changeChosen(entry.before, entry.after);
        } else if (const QVariant op = item != nullptr ? item->data(1, Qt::UserRole) : QVariant();
                   op.isValid() && listed_ == document_.comparison()) {
            emit changeChosen({}, NodeId(op.toUInt()));
        }
    });
}

void ChangeList::refresh() {
    constexpr std::size_t mostRows = 1000;
    if (listed_ == document_.comparison()) {
        return;
    }
    listed_.reset();
    clear();
    listed_ = document_.comparison();
    emit comparisonChanged(listed_ != nullptr);
    if (!listed_) {
        return;
    }
    const std::vector<Diff::Entry>& entries = listed_->diff->entries;
    const Cost& was = listed_->illustrator->index()->findings.costs.total;
    const Cost& now = document_.index()->findings.costs.total;
    const auto flopsOf = [](const Cost& cost) { return flopsText(cost).empty() ? "0" : flopsText(cost); };
    addTopLevelItem(new QTreeWidgetItem(QStringList{
        tr("in all"),
        entries.empty() ? tr("No differences")
                        : plain(plural(entries.size(), "change") +
                                (entries.size() > mostRows ? ", of which the first are listed" : "")),
        plain(fmt::format("ops {} → {}; FLOPs {} → {}; parameters {} → {}", was.ops, now.ops, flopsOf(was),
                          flopsOf(now), countText(was.parameters), countText(now.parameters)))}));
    for (const Section& section :
         explainDiff(*listed_->before->graph, *document_.opened()->graph, listed_->values.get())) {
        for (const Note& note : section.notes) {
            const bool isValues = listed_->values == nullptr && note.name.empty();
            auto* item = new QTreeWidgetItem(
                QStringList{isValues ? tr("values") : plain(note.name),
                            isValues ? tr("None were compared") : plain(note.text),
                            isValues ? tr("The File menu can compare them.") : plain(section.title)});
            item->setData(1, Qt::UserRole,
                          note.node ? QVariant(static_cast<unsigned>(note.node.index())) : QVariant());
            item->setToolTip(1, "<p>" + escaped(note.text) + "</p>");
            addTopLevelItem(item);
        }
    }
    for (unsigned row = 0; row < std::min(entries.size(), mostRows); ++row) {
        const Diff::Entry& entry = entries[row];
        auto* item = new QTreeWidgetItem(
            QStringList{plain(changeName(entry.change)),
                        plain(entryTitle(*listed_->before->graph, *document_.opened()->graph, entry)),
                        plain(entry.detail)});
        item->setData(0, Qt::UserRole, row);
        item->setToolTip(2, "<p>" + escaped(entry.detail) + "</p>");
        addTopLevelItem(item);
    }
}

} // namespace fusescope
