// Paints a row of the list of fusions, on as many lines as it needs.
#pragma once

#include "graph/api/fusion_rows.h"
#include <QStyledItemDelegate>

class QTreeView;
Q_DECLARE_METATYPE(const fusescope::FusionRow*)

namespace fusescope {

class FusionRowPainter : public QStyledItemDelegate {
public:
    /// Under which an item holds the address of its FusionRow.
    static constexpr int rowRole = Qt::UserRole;

    explicit FusionRowPainter(QTreeView& tree);

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override;
    [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override;

    /// The room at the left of a row that its tick takes.
    static constexpr int tickWidth = 24;

private:
    QTreeView& tree_;
};

} // namespace fusescope
