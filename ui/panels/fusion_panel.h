// The answer for the ticked plan, and under it the list of fusions with its filter.
#pragma once

#include "graph/api/fusion_rows.h"
#include "ui/document/document.h"
#include <QWidget>

class QLabel;
class QLineEdit;
class QPushButton;

namespace fusescope {

class FusionList;

class FusionPanel : public QWidget {
    Q_OBJECT
public:
    explicit FusionPanel(Document& document, QWidget* parent = nullptr);

    /// `buttons` go under the list, and `context` into its menu.
    void offer(const QList<QAction*>& buttons, const QList<QAction*>& context);
    /// Makes a candidate's row the current one, without announcing it.
    void showCandidate(std::optional<std::size_t> candidate);
    [[nodiscard]] bool isListing() const { return listing_.isRunning(); }

signals:
    void candidateChosen(std::size_t candidate);

private:
    /// Rows, with all that they depend on. A tick changes none of it.
    struct Listing {
        std::shared_ptr<const Fusions> fusions;
        std::shared_ptr<const Measured> measured;
        QString query;
        std::shared_ptr<const std::vector<FusionRow>> rows;
    };

    void list();

    Document& document_;
    QLabel* answer_;
    QLabel* totals_;
    QPushButton* search_;
    QLineEdit* filter_;
    FusionList* list_;
    Listing listed_; ///< It lags while a new list is made.
    std::optional<std::size_t> current_;
    Job listing_;
};

} // namespace fusescope
