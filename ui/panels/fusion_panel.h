// The list of fusion candidates, with the plan's totals.
#pragma once

#include "ui/panels/fusion_model.h"

#include <QWidget>

class QLabel;
class QPushButton;
class QTreeView;

namespace fusescope {

class FusionPanel : public QWidget {
    Q_OBJECT
public:
    explicit FusionPanel(Document& document, QWidget* parent = nullptr);

signals:
    void candidateChosen(std::size_t candidate);

private:
    void setPlan(Plan plan);
    void refresh();

    Document& document_;
    FusionModel* model_;
    QTreeView* tree_;
    QLabel* totals_;
    QPushButton* all_;
    QPushButton* none_;
};

} // namespace fusescope
