// The tree of a recording's layer calls.
#pragma once

#include "graph/core/graph.h"

#include <QAbstractItemModel>

#include <unordered_map>

namespace fusescope {

class LayerModel : public QAbstractItemModel {
    Q_OBJECT
public:
    using QAbstractItemModel::QAbstractItemModel;

    void setGraph(std::shared_ptr<const Graph> graph);
    [[nodiscard]] static NodeId layerAt(const QModelIndex& index);
    [[nodiscard]] QModelIndex indexOf(NodeId layer) const;

    [[nodiscard]] QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
    [[nodiscard]] QModelIndex parent(const QModelIndex& child) const override;
    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    [[nodiscard]] std::string nameOf(NodeId layer) const;

    std::shared_ptr<const Graph> graph_;
    std::unordered_map<NodeId, std::vector<NodeId>> children_;
};

} // namespace fusescope
