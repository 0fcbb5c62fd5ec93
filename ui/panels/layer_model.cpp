#include "ui/panels/layer_model.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/report.h"
#include "ui/panels/sheet.h"

#include "graph/core/fsr_format.h"
#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

void LayerModel::setGraph(std::shared_ptr<const Graph> graph, std::shared_ptr<const Index> index) {
    beginResetModel();
    graph_ = std::move(graph);
    index_ = std::move(index);
    endResetModel();
}

void LayerModel::setFlat(bool flat) {
    beginResetModel();
    flat_ = flat;
    endResetModel();
}

const Index::Rows* LayerModel::rowsIn(NodeId layer) const {
    if (!index_ || flat_) {
        return index_ && !layer ? &index_->working : nullptr;
    }
    const auto rows = index_->layersIn.find(layer);
    return rows != index_->layersIn.end() ? &rows->second : nullptr;
}

NodeId LayerModel::layerAt(const QModelIndex& index) const {
    if (!index.isValid()) {
        return {};
    }
    const std::vector<NodeId>& rows = rowsIn(NodeId(index.internalId()))->sorted.at(column_);
    const auto row = static_cast<std::size_t>(index.row());
    return row < rows.size() ? rows[isReversed() ? rows.size() - 1 - row : row] : NodeId();
}

QModelIndex LayerModel::indexOf(NodeId layer) const {
    const NodeId parent = layer && !flat_ ? graph_->parent(layer) : NodeId();
    if (!layer || (parent && !indexOf(parent).isValid())) {
        return {};
    }
    const std::vector<NodeId>& rows = rowsIn(parent)->sorted.at(column_);
    const auto key = [&](NodeId id) {
        return std::pair(-sortKey(costOf(id), static_cast<LayerOrder>(column_)), id);
    };
    const auto found = std::ranges::lower_bound(rows, key(layer), {}, key);
    if (found == rows.end() || *found != layer) {
        return {};
    }
    return createIndex(static_cast<int>(isReversed() ? rows.end() - 1 - found : found - rows.begin()), 0,
                       parent.index());
}

QModelIndex LayerModel::index(int row, int column, const QModelIndex& parent) const {
    return hasIndex(row, column, parent) ? createIndex(row, column, layerAt(parent).index()) : QModelIndex();
}

QModelIndex LayerModel::parent(const QModelIndex& child) const {
    return child.isValid() ? indexOf(NodeId(child.internalId())) : QModelIndex();
}

int LayerModel::rowCount(const QModelIndex& parent) const {
    const Index::Rows* rows =
        parent.isValid() && (parent.column() > 0 || !layerAt(parent)) ? nullptr : rowsIn(layerAt(parent));
    return rows != nullptr ? static_cast<int>(std::min(rows->count, Index::mostRows + 1)) : 0;
}

int LayerModel::columnCount(const QModelIndex& /*parent*/) const {
    return layerOrderCount;
}

void LayerModel::sort(int column, Qt::SortOrder order) {
    emit layoutAboutToBeChanged();
    const QModelIndexList old = persistentIndexList();
    std::vector<NodeId> layers;
    std::ranges::transform(old, std::back_inserter(layers),
                           [&](const QModelIndex& index) { return layerAt(index); });
    column_ = static_cast<std::size_t>(std::max(column, 0));
    order_ = order;
    QModelIndexList moved;
    for (const NodeId layer : layers) {
        moved << indexOf(layer).siblingAtColumn(old[moved.size()].column());
    }
    changePersistentIndexList(old, moved);
    emit layoutChanged();
}

Cost LayerModel::costOf(NodeId layer) const {
    return flat_ ? index_->ownCostOf(layer) : index_->findings.costs[layer];
}

std::string LayerModel::nameOf(NodeId layer) const {
    const NodeId parent = flat_ ? NodeId() : graph_->parent(layer);
    const std::string name = relativePath(graph_->name(layer), parent ? graph_->name(parent) : "");
    const std::uint32_t call = graph_->layer(layer).call;
    return (name.empty() ? graph_->module(layer).type : name) + methodSuffix(*graph_, layer) +
           (call > 0 ? fmt::format(" #{}", call) : "") +
           (flat_ && index_->layersIn.contains(layer) ? " (own ops)" : "");
}

std::string LayerModel::figureOf(NodeId layer, LayerOrder column) const {
    const double amount = sortKey(costOf(layer), column);
    if (column == LayerOrder::Flops && costOf(layer).unknown > 0) {
        return amount > 0 ? countText(amount) + "+" : "unknown";
    }
    if (amount == 0) {
        return {};
    }
    return column == LayerOrder::Time    ? durationText(static_cast<std::uint64_t>(amount))
           : column == LayerOrder::Bytes ? bytesText(amount)
                                         : countText(amount);
}

QVariant LayerModel::data(const QModelIndex& index, int role) const {
    const NodeId layer = layerAt(index);
    if (!layer) {
        const bool isNote = index.isValid() && index.column() == 0 && role == Qt::DisplayRole;
        return isNote ? plain(grouped(rowsIn(NodeId(index.internalId()))->count - Index::mostRows) +
                              " more: use Find")
                      : QVariant();
    }
    switch (role) {
    case Qt::DisplayRole:
        return plain(index.column() == 0 ? nameOf(layer)
                                         : figureOf(layer, static_cast<LayerOrder>(index.column())));
    case shareRole: {
        const auto order = static_cast<LayerOrder>(index.column());
        const double whole = sortKey(index_->findings.costs.total, order);
        return whole > 0 ? sortKey(costOf(layer), order) / whole : 0;
    }
    case Qt::ToolTipRole:
        return "<p style='white-space:pre'>" +
               escaped(fmt::format("{} ({})", graph_->name(layer), graph_->module(layer).type)) + "</p>";
    case Qt::TextAlignmentRole:
        return QVariant::fromValue((index.column() > 0 ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
    default:
        return {};
    }
}

QVariant LayerModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) {
        return {};
    }
    if (role == Qt::ToolTipRole && index_) {
        return section == 1 ? plain("Time inside ops, " + index_->times) : tr("Click to sort");
    }
    return role == Qt::DisplayRole
               ? QStringList{tr("Layer"),
                             graph_ && graph_->fact(fsr::repeatFact).empty() ? tr("Cold time") : tr("Time"),
                             tr("FLOPs"), tr("Params"), tr("Bytes")}[section]
               : QVariant();
}

} // namespace fusescope
