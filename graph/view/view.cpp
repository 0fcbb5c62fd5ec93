#include "graph/view/view.h"

#include "graph/view/boxes.h"
#include "graph/view/colouring.h"
#include "graph/view/links.h"

#include "graph/view/annotating.h"
#include "graph/view/marks.h"
#include "graph/view/ranges.h"
#include <algorithm>

namespace fusescope {
namespace {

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

LayerKey View::keyOf(BoxId id) const {
    const Box& box = (*this)[id];
    return box.card ? box.card->key : fusescope::keyOf(*graph, box.node);
}

LayerKey keyOf(const Graph& graph, NodeId layer) {
    return {graph.name(layer), graph.layer(layer).call};
}

View makeView(std::shared_ptr<const Graph> graph, const ViewOptions& options,
              std::shared_ptr<const LayerTree>* cache, const Overlay& overlay) {
    std::vector<NodeId> ticked = tickedOps(*graph, overlay);
    std::ranges::copy(singledOutBy(options), std::back_inserter(ticked));
    const auto shared = cache != nullptr && *cache && (*cache)->serves(options, ticked)
                            ? *cache
                            : std::make_shared<const LayerTree>(*graph, options, ticked);
    if (cache != nullptr) {
        *cache = shared;
    }
    View view{std::move(graph), options};
    const Twins twins = addBoxes(view, *shared);
    addLinks(view, *shared, twins);
    addRanges(view, twins);
    addMarks(view, overlay);
    view.colouring = colouringOf(view);
    view.alerts = alertsOf(view);
    annotate(view);
    return view;
}

} // namespace fusescope
