// A recording's layer calls with their costs, as a tree or as a list of the innermost.
#pragma once

#include "graph/api/index.h"

#include <QAbstractItemModel>

namespace fusescope {

class LayerModel : public QAbstractItemModel {
    Q_OBJECT
public:
    using QAbstractItemModel::QAbstractItemModel;

    /// Under which a figure has its share of the whole pass.
    static constexpr int shareRole = Qt::UserRole;

    void setGraph(std::shared_ptr<const Graph> graph, std::shared_ptr<const Index> index);
    void setFlat(bool flat);
    /// No id for the last row of a list that was cut short.
    [[nodiscard]] NodeId layerAt(const QModelIndex& index) const;
    /// Invalid for a layer that is not listed.
    [[nodiscard]] QModelIndex indexOf(NodeId layer) const;

    [[nodiscard]] QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
    [[nodiscard]] QModelIndex parent(const QModelIndex& child) const override;
    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    /// The first column is in the order of the pass.
    void sort(int column, Qt::SortOrder order) override;

private:
    /// An index holds the layer that its row is in.
    [[nodiscard]] const Index::Rows* rowsIn(NodeId layer) const;
    [[nodiscard]] bool isReversed() const { return (order_ == Qt::AscendingOrder) != (column_ == 0); }
    [[nodiscard]] Cost costOf(NodeId layer) const;
    [[nodiscard]] std::string nameOf(NodeId layer) const;
    [[nodiscard]] std::string figureOf(NodeId layer, LayerOrder column) const;

    std::shared_ptr<const Graph> graph_;
    std::shared_ptr<const Index> index_;
    bool flat_ = false;
    std::size_t column_ = 0;
    Qt::SortOrder order_ = Qt::AscendingOrder;
};

} // namespace fusescope
