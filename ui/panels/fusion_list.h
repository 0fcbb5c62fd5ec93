// The tree of fusions: each row says what and where, with its tick, its saving and what was measured.
#pragma once

#include "graph/api/fusion_rows.h"
#include <QTreeWidget>

namespace fusescope {

class FusionList : public QTreeWidget {
    Q_OBJECT
public:
    explicit FusionList(QWidget* parent = nullptr);

    /// Rows that stand for the same candidates as before stay open, and current. `ticks` are as ticksIn gives
    /// them.
    void showRows(std::shared_ptr<const std::vector<FusionRow>> rows, const std::vector<std::size_t>& ticks);
    /// Null for no item.
    [[nodiscard]] static const FusionRow* rowOf(const QTreeWidgetItem* item);
    /// Makes the row of a candidate current, or that of its family if that is closed, without announcing it.
    void showCandidate(std::optional<std::size_t> candidate);

signals:
    void candidateChosen(std::size_t candidate);
    void tickWanted(const std::vector<std::size_t>& candidates, bool ticked);

protected:
    void resizeEvent(QResizeEvent* event) override;
    void selectionChanged(const QItemSelection& selected, const QItemSelection& deselected) override;
    void mousePressEvent(QMouseEvent* event) override;

private:
    void fill(QTreeWidgetItem& parent, const std::vector<FusionRow>& rows);
    void announce();

    std::shared_ptr<const std::vector<FusionRow>> rows_;
    bool isQuiet_ = false;
};

} // namespace fusescope
