#include "graph/view/view.h"

#include "graph/view/boxes.h"
#include "graph/view/links.h"

#include <algorithm>

namespace fusescope {
namespace {

View viewAt(const Outline& outline, std::shared_ptr<const Graph> graph, ViewOptions options,
            std::uint32_t depth) {
    options.depth = depth;
    View view{std::move(graph), std::move(options)};
    addLinks(view, outline, addBoxes(view, outline));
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

/// Goes deeper while the picture still fits a screen, or says too little.
std::uint32_t readableDepth(const Outline& outline, const std::shared_ptr<const Graph>& graph,
                            ViewOptions options) {
    constexpr std::size_t longest = 15; // With a frame's title counted as a box.
    constexpr std::size_t most = 48;
    constexpr std::size_t tooFew = 3;
    options.opened.clear();
    std::size_t shown = 0;
    for (std::uint32_t depth = 1;; ++depth) {
        const View view = viewAt(outline, graph, options, depth);
        const std::size_t closed = countOf(view, BoxKind::ClosedLayer);
        const std::size_t count = closed + countOf(view, BoxKind::Op);
        const std::size_t slack = shown <= tooFew ? 3 : 1;
        if (depth > 1 && shown > 1 &&
            (longestPath(view) + countOf(view, BoxKind::OpenLayer) > longest * slack ||
             count > most * slack)) {
            return depth - 1;
        }
        if (closed == 0) {
            return depth;
        }
        shown = count;
    }
}

} // namespace

LayerKey keyOf(const Graph& graph, NodeId layer) {
    return {graph.name(layer), graph.layer(layer).call};
}

View makeView(std::shared_ptr<const Graph> graph, const ViewOptions& options) {
    const Outline outline(*graph, options);
    const std::uint32_t depth = options.depth ? *options.depth : readableDepth(outline, graph, options);
    return viewAt(outline, std::move(graph), options, depth);
}

} // namespace fusescope
