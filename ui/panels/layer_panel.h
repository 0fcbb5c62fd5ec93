// The layer tree, with sortable cost columns.
#pragma once

#include "ui/document/document.h"
#include "ui/panels/layer_model.h"

#include <QWidget>

class QTreeView;

namespace fusescope {

class LayerPanel : public QWidget {
    Q_OBJECT
public:
    explicit LayerPanel(Document& document, QWidget* parent = nullptr);

    /// Makes a layer of the recording the current row, without announcing it.
    void showLayer(NodeId layer);

signals:
    void layerChosen(fusescope::NodeId layer);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void fitColumns();

    LayerModel* model_;
    QTreeView* tree_;
    int cost_ = 1; ///< The column that is shown even where there is room for no other.
    bool isQuiet_ = false;
};

} // namespace fusescope
