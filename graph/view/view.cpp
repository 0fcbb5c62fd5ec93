#include "graph/view/view.h"

#include "graph/view/boxes.h"
#include "graph/view/colouring.h"
#include "graph/view/links.h"

#include "graph/view/marks.h"
#include <algorithm>

namespace fusescope {
namespace {

View viewAt(const LayerTree& layerTree, std::shared_ptr<const Graph> graph, ViewOptions options,
            std::uint32_t depth) {
    options.depth = depth;
    View view{std::move(graph), std::move(options)};
    addLinks(view, layerTree, addBoxes(view, layerTree));
    return view;
}

/// The number of boxes on the longest path, which decides how far the picture must shrink to fit.
std::size_t longestPath(const View& view) {
    std::vector<const Link*> links(view.links.size());
    std::ranges::transform(view.links, links.begin(), [](const Link& link) { return &link; });
    std::ranges::stable_sort(links, {}, &Link::node);
    std::vector<std::size_t> length(view.boxes.size(), 1);
    for (const Link* link : links) {
        for (const BoxId target : link->to) {
            length[target.index()] = std::max(length[target.index()], length[link->from.index()] + 1);
        }
    }
    return std::ranges::max(length);
}

std::size_t countOf(const View& view, BoxKind kind) {
    return static_cast<std::size_t>(std::ranges::count(view.boxes, kind, &Box::kind));
}

/// Whether a view says too little: it has hardly any boxes, or one of them hides nearly everything.
bool isUninformative(const View& view) {
    const bool oneHidesMost = std::ranges::any_of(view.boxes, [&](const Box& box) {
        return box.contents && box.contents->ops * 10 > view.graph->ops().size() * 8;
    });
    return oneHidesMost || countOf(view, BoxKind::ClosedLayer) + countOf(view, BoxKind::Op) <= 2;
}

/// Goes deeper while the picture still fits a screen, and somewhat beyond if it would say too little.
std::uint32_t readableDepth(const LayerTree& layerTree, const std::shared_ptr<const Graph>& graph,
                            ViewOptions options) {
    constexpr std::size_t longest = 15; // With a frame's title counted as a box.
    constexpr std::size_t most = 48;
    options.opened.clear();
    options.openedWhole.clear();
    std::size_t slack = 1;
    for (std::uint32_t depth = 1;; ++depth) {
        const View view = viewAt(layerTree, graph, options, depth);
        const std::size_t closed = countOf(view, BoxKind::ClosedLayer);
        if (depth > 1 && (longestPath(view) + countOf(view, BoxKind::OpenLayer) > longest * slack ||
                          closed + countOf(view, BoxKind::Op) > most * slack)) {
            return depth - 1;
        }
        if (closed == 0) {
            return depth;
        }
        slack = isUninformative(view) ? 3 : 1;
    }
}

/// Those in fused regions that are drawn unfused, so that an original folds as the fused graph beside it
/// does.
std::vector<NodeId> tickedOps(const Graph& graph, const Overlay& overlay) {
    std::vector<NodeId> ops;
    for (const Region& region : overlay.regions) {
        for (const RecordedId recorded : region.ops) {
            if (const NodeId op = overlay.shown[recorded.index()];
                region.state == RegionState::Fused && op && !graph.op(op).fusion) {
                ops.push_back(op);
            }
        }
    }
    std::ranges::sort(ops);
    return ops;
}

} // namespace

std::size_t View::copiesOf(BoxId id) const {
    std::size_t copies = 1;
    for (; id; id = (*this)[id].parent) {
        copies *= (*this)[id].copies;
    }
    return copies;
}

LayerKey keyOf(const Graph& graph, NodeId layer) {
    return {graph.name(layer), graph.layer(layer).call};
}

View makeView(std::shared_ptr<const Graph> graph, const ViewOptions& options,
              std::shared_ptr<const LayerTree>* cache, const Overlay& overlay) {
    const std::vector<NodeId> ticked = tickedOps(*graph, overlay);
    const auto shared = cache != nullptr && *cache && (*cache)->serves(options, ticked)
                            ? *cache
                            : std::make_shared<const LayerTree>(*graph, options, ticked);
    if (cache != nullptr) {
        *cache = shared;
    }
    const LayerTree& layerTree = *shared;
    const std::uint32_t depth = options.depth ? *options.depth : readableDepth(layerTree, graph, options);
    View view = viewAt(layerTree, std::move(graph), options, depth);
    addMarks(view, overlay);
    view.colouring = colouringOf(view);
    view.alerts = alertsOf(view);
    return view;
}

} // namespace fusescope
