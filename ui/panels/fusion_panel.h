// The table of fusion candidates, with its filter and the plan's totals.
#pragma once

#include "ui/panels/fusion_model.h"

#include <QSet>
#include <QWidget>

class QLabel;
class QTreeView;

namespace fusescope {

class FusionPanel : public QWidget {
    Q_OBJECT
public:
    explicit FusionPanel(Document& document, QWidget* parent = nullptr);

    /// `buttons` go under the table, and `context` into its menu.
    void offer(const QList<QAction*>& buttons, const QList<QAction*>& context);
    [[nodiscard]] std::optional<std::size_t> current() const;
    /// Makes a candidate the current row, without announcing it.
    void showCandidate(std::size_t candidate);

signals:
    void candidateChosen(std::size_t candidate);
    void currentChanged();

private:
    QLayout* makeFilter();
    void restoreRows();
    void refresh();

    Document& document_;
    FusionModel* model_;
    QTreeView* tree_;
    QLabel* totals_;
    QSet<QString> expanded_;
    bool isQuiet_ = false;
};

} // namespace fusescope
