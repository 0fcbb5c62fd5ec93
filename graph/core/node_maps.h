// Tables with one value for each of some nodes of a graph. Half of a graph's nodes are tensors, and few are
// layers, so these are much smaller than a vector by node. The graph must outlive them.
#pragma once

#include "graph/core/graph.h"

#include <unordered_map>

namespace fusescope {

enum class Keys : std::uint8_t { Ops, Layers, OpsAndLayers };

template <Keys keys, class T>
class NodeMap {
public:
    NodeMap() = default;
    explicit NodeMap(const Graph& graph)
        : graph_(&graph), values_((keys == Keys::Layers ? 0 : graph.ops().size()) +
                                  (keys == Keys::Ops ? 0 : graph.layerCount())) {}

    [[nodiscard]] bool empty() const { return values_.empty(); }
    T& operator[](NodeId id) { return values_[indexOf(id)]; }
    const T& operator[](NodeId id) const { return values_[indexOf(id)]; }

private:
    [[nodiscard]] std::size_t indexOf(NodeId id) const {
        const bool followsOps = keys == Keys::OpsAndLayers && graph_->isLayer(id);
        return graph_->numberOf(id) + (followsOps ? graph_->ops().size() : 0);
    }

    const Graph* graph_ = nullptr;
    std::vector<T> values_;
};

template <class T>
using ByOp = NodeMap<Keys::Ops, T>;
template <class T>
using ByLayer = NodeMap<Keys::Layers, T>;
template <class T>
using ByOpOrLayer = NodeMap<Keys::OpsAndLayers, T>;

/// The recorder numbers storages from 0, but a file may give them any number.
template <class T>
class ByStorage {
public:
    explicit ByStorage(const Graph& graph) : low_(graph.size() - graph.ops().size()) {}

    T& operator[](StorageId id) { return id.index() < low_.size() ? low_[id.index()] : high_[id]; }

private:
    std::vector<T> low_;
    std::unordered_map<StorageId, T> high_;
};

} // namespace fusescope
