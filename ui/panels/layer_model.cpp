#include "ui/panels/layer_model.h"

#include "graph/core/text.h"

#include <QGuiApplication>
#include <QPalette>

#include <algorithm>
#include <format>

namespace fusescope {

void LayerModel::setGraph(std::shared_ptr<const Graph> graph) {
    beginResetModel();
    graph_ = std::move(graph);
    children_.clear();
    for (const NodeId id : graph_->ids()) {
        if (graph_->isLayer(id)) {
            children_[graph_->parent(id)].push_back(id);
        }
    }
    endResetModel();
}

NodeId LayerModel::layerAt(const QModelIndex& index) {
    return index.isValid() ? NodeId(index.internalId()) : NodeId();
}

QModelIndex LayerModel::indexOf(NodeId layer) const {
    if (!layer) {
        return {};
    }
    const std::vector<NodeId>& siblings = children_.at(graph_->parent(layer));
    return createIndex(static_cast<int>(std::ranges::lower_bound(siblings, layer) - siblings.begin()), 0,
                       layer.index());
}

QModelIndex LayerModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) {
        return {};
    }
    return createIndex(row, column, children_.at(layerAt(parent))[static_cast<std::size_t>(row)].index());
}

QModelIndex LayerModel::parent(const QModelIndex& child) const {
    return child.isValid() ? indexOf(graph_->parent(layerAt(child))) : QModelIndex();
}

int LayerModel::rowCount(const QModelIndex& parent) const {
    const auto children = children_.find(layerAt(parent));
    return parent.column() > 0 || children == children_.end() ? 0 : static_cast<int>(children->second.size());
}

int LayerModel::columnCount(const QModelIndex& /*parent*/) const {
    return 2;
}

std::string LayerModel::nameOf(NodeId layer) const {
    const NodeId parent = graph_->parent(layer);
    const std::string name = relativePath(graph_->name(layer), parent ? graph_->name(parent) : "");
    const std::uint32_t call = graph_->layer(layer).call;
    return (name.empty() ? "model" : name) + (call > 0 ? std::format(" #{}", call) : "");
}

QVariant LayerModel::data(const QModelIndex& index, int role) const {
    const NodeId layer = layerAt(index);
    if (layer && role == Qt::DisplayRole) {
        return QString::fromStdString(
            printable(index.column() == 0 ? nameOf(layer) : graph_->module(layer).type));
    }
    return index.column() == 1 && role == Qt::ForegroundRole ? QGuiApplication::palette().placeholderText()
                                                             : QVariant();
}

QVariant LayerModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole) {
        return {};
    }
    return section == 0 ? tr("Layer") : tr("Class");
}

} // namespace fusescope
