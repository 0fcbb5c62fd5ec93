#include "graph/view/view.h"

#include "graph/view/boxes.h"
#include "graph/view/colouring.h"
#include "graph/view/links.h"

#include "graph/view/annotating.h"
#include "graph/view/marks.h"
#include "graph/view/ranges.h"
#include <algorithm>

namespace fusescope {

void ViewOptions::openAround(const Graph& graph, NodeId node) {
    for (; node; node = graph.parent(node)) {
        if (graph.isLayer(node)) {
            opened[keyOf(graph, node)] = true;
        }
    }
}

BoxId View::boxOf(NodeId id) const {
    if (graph->isOp(id)) {
        return opBoxes[graph->positionOf(id)];
    }
    if (graph->isTensor(id)) {
        const auto own = tensorBoxes.find(id);
        const NodeId producer = graph->tensor(id).producer;
        return own != tensorBoxes.end() ? own->second : producer ? boxOf(producer) : BoxId();
    }
    if (only && commonLayer(*graph, id, only) != only) {
        return {};
    }
    const std::span<const NodeId> ops = graph->ops(graph->rangeOf(id));
    const auto op = std::ranges::find_if(
        ops, [&](NodeId each) { return boxOf(each) && commonLayer(*graph, each, id) == id; });
    const BoxId leaf = op != ops.end() ? boxOf(*op) : BoxId();
    // A layer is a frame around that op's box, or else it is that box or lies inside it.
    for (BoxId frame = leaf; frame; frame = (*this)[frame].parent) {
        if ((*this)[frame].kind == BoxKind::OpenLayer &&
            graph->depth((*this)[frame].node) == graph->depth(id)) {
            return frame;
        }
    }
    return leaf;
}

NodeId View::layerAt(BoxId frame) const {
    while (frame && (*this)[frame].kind != BoxKind::OpenLayer) {
        frame = (*this)[frame].parent;
    }
    return frame ? (*this)[frame].node : NodeId();
}

std::size_t View::copiesOf(BoxId id) const {
    std::size_t copies = 1;
    for (; id; id = (*this)[id].parent) {
        copies *= (*this)[id].copies;
    }
    return copies;
}

LayerKey View::keyOf(BoxId id) const {
    const Box& box = (*this)[id];
    return box.card ? box.card->key : fusescope::keyOf(*graph, box.node);
}

LayerKey keyOf(const Graph& graph, NodeId layer) {
    return {graph.name(layer), graph.layer(layer).call};
}

View makeView(std::shared_ptr<const Graph> graph, const ViewOptions& options,
              std::shared_ptr<const LayerTree>* cache, const Overlay* overlay) {
    const std::vector<NodeId> marked = singledOutBy(options);
    const auto shared = cache != nullptr && *cache && (*cache)->serves(options, marked)
                            ? *cache
                            : std::make_shared<const LayerTree>(*graph, options, marked);
    if (cache != nullptr) {
        *cache = shared;
    }
    const NodeId only = onlyLayer(*graph, options);
    View view{std::move(graph), options, only};
    const Twins twins =
        addBoxes(view, *shared, overlay != nullptr ? overlay->ticks() : std::span<const std::uint32_t>());
    addLinks(view, *shared, twins);
    addRanges(view, twins);
    if (overlay != nullptr && !overlay->picks().empty()) {
        addMarks(view, *overlay, shared->digest, twins);
    }
    view.colouring = colouringOf(view);
    view.alerts = alertsOf(view);
    annotate(view);
    return view;
}

} // namespace fusescope
