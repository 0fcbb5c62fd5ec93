#include "graph/analysis/kin.h"

#include <algorithm>
#include <utility>

namespace fusescope {

Kin::Kin(const Graph& graph) : graph_(&graph), calls_(graph) {
    std::vector<NodeId> lastOfModule(graph.modules().size());
    std::unordered_map<std::uint64_t, NodeId> lastAtLine;
    ByStorage<std::uint32_t> tensorsOn(graph);
    for (const NodeId id : graph.ids()) {
        if (graph.isTensor(id)) {
            ++tensorsOn[graph.tensor(id).storage];
            continue;
        }
        NodeId& last = graph.isLayer(id)
                           ? lastOfModule[graph.layer(id).module.index()]
                           : lastAtLine[(graph.op(id).site.index() << 32U) | graph.op(id).schema.index()];
        if (const NodeId previous = calls_[id].previous = std::exchange(last, id)) {
            calls_[previous].next = id;
        }
    }
    std::unordered_map<StorageId, std::size_t> lastOnStorage; // Places among tensors_.
    for (const NodeId id : graph.ids()) {
        const StorageId storage = graph.isTensor(id) ? graph.tensor(id).storage : StorageId();
        if (storage && tensorsOn[storage] > 1) {
            const auto [last, isFirst] = lastOnStorage.try_emplace(storage, tensors_.size());
            tensors_.emplace_back(id, Neighbours{isFirst ? NodeId() : tensors_[last->second].first, {}});
            if (!isFirst) {
                tensors_[std::exchange(last->second, tensors_.size() - 1)].second.next = id;
            }
        }
    }
}

Kin::Neighbours Kin::of(NodeId id) const {
    if (!graph_->isTensor(id)) {
        return calls_[id];
    }
    const auto found = std::ranges::lower_bound(tensors_, id, {}, &std::pair<NodeId, Neighbours>::first);
    return found != tensors_.end() && found->first == id ? found->second : Neighbours();
}

} // namespace fusescope
