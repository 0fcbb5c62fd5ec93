#include "graph/api/revealing.h"

#include "graph/api/index.h"

namespace fusescope {

NodeId standInFor(const Picture& picture, const Graph& recording, NodeId node) {
    if (!recording.isTensor(node)) {
        return node;
    }
    const NodeId shown = picture.shown->shownAs[node];
    const BoxId box = shown ? picture.scene.view.boxOf(shown) : BoxId();
    if (box && picture.scene.view[box].node == shown) {
        return node;
    }
    const NodeId producer = recording.tensor(node).producer;
    return producer                            ? producer
           : recording.edgesFrom(node).empty() ? node
                                               : recording.edgesFrom(node).front().to;
}

/// The box that hides a node may be a copy that the node is folded onto, whose
/// own inner layers are found only once it is open.
bool openAround(const Picture& picture, const std::vector<NodeId>& nodes, ViewOptions& view) {
    const Graph& graph = picture.graph();
    const View& drawn = picture.scene.view;
    const ViewOptions before = view;
    for (const NodeId node : nodes) {
        const BoxId box = picture.boxOf(node);
        const NodeId shown = picture.shown->shownAs[node];
        if (!box && shown && graph.parent(shown)) {
            view.only.reset();
        }
        if (box && drawn[box].kind == BoxKind::ClosedCard) {
            view.opened[drawn.keyOf(box)] = true;
        }
        if (!box || !shown || drawn[box].kind != BoxKind::ClosedLayer ||
            graph.depth(shown) <= graph.depth(drawn[box].node)) {
            continue;
        }
        view.opened[keyOf(graph, drawn[box].node)] = true;
        for (NodeId layer = graph.parent(shown);
             commonLayer(graph, layer, drawn[box].node) == drawn[box].node; layer = graph.parent(layer)) {
            view.opened[keyOf(graph, layer)] = true;
        }
    }
    return view != before;
}

bool openAroundRegion(const Picture& picture, const Graph& recording, std::size_t candidate,
                      const std::vector<NodeId>& ops, ViewOptions& view) {
    const View& drawn = picture.scene.view;
    if (const BoxId region = regionOf(picture, candidate);
        region && drawn.marks.all[drawn[region].mark].isWhole()) {
        return false;
    }
    NodeId home = recording.parent(ops.front());
    for (const NodeId op : ops) {
        home = commonLayer(recording, home, op);
    }
    std::vector<NodeId> outermost = ops;
    for (NodeId& node : outermost) {
        while (recording.parent(node) != home) {
            node = recording.parent(node);
        }
    }
    return openAround(picture, outermost, view) || openAround(picture, ops, view);
}

void toggleBox(const View& view, BoxId box, bool deep, ViewOptions& options) {
    const LayerKey key = view.keyOf(box);
    const bool open = !view[box].isFrame();
    options.opened[key] = open;
    if (deep) {
        for (auto* choices : {&options.opened, &options.openedWhole}) {
            std::erase_if(*choices, [&](const auto& entry) {
                return entry.first.first.starts_with(key.first.empty() ? "" : key.first + ".") &&
                       entry.first != key;
            });
        }
        options.openedWhole[key] = open;
    }
}

BoxId regionOf(const Picture& picture, std::size_t candidate) {
    const Mark* mark = picture.scene.view.marks.of(candidate);
    return mark != nullptr ? mark->frames.front() : BoxId();
}

NodeId unlessFusedAway(const Picture& picture, const Graph& recording, NodeId node) {
    const NodeId shown = picture.shown->shownAs[node];
    const auto first = std::ranges::lower_bound(recording.ops(), node);
    const bool isEmpty =
        recording.isLayer(node) && shown && picture.shown->index->findings.costs[shown].ops == 0;
    return isEmpty && first != recording.ops().end() && commonLayer(recording, *first, node) == node ? *first
                                                                                                     : node;
}

} // namespace fusescope
