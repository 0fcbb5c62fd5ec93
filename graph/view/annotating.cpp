#include "graph/view/annotating.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

void addCuts(View& view, const std::vector<Annotations::Cut>& cuts) {
    const Graph& graph = *view.graph;
    std::map<BoxId, std::size_t> counts;
    for (std::size_t index = 0; index < cuts.size(); ++index) {
        const NodeId op = cuts[index].op;
        const BoxId box = op ? view.boxOf(op) : BoxId();
        if (!box || view[box].isFrame()) {
            continue;
        }
        const std::size_t next = graph.positionOf(op) + 1;
        const bool isInside =
            view[box].contents && next < graph.ops().size() && view.boxOf(graph.ops()[next]) == box;
        view.alerts[box] = ++counts[box] > 1
                               ? fmt::format("{} graph breaks", counts[box])
                               : fmt::format("{} {}", isInside ? "breaks inside, at" : "then a break at",
                                             cuts[index].source);
        if (!isInside) {
            view.cutsAfter.emplace(box, index);
        }
    }
}

void countKernels(View& view, const std::vector<std::uint32_t>& kernels) {
    const Graph& graph = *view.graph;
    for (const NodeId id : graph.ids() | std::views::take(kernels.size())) {
        const BoxId box = graph.isLayer(id) ? view.boxOf(id) : BoxId();
        if (box && view[box].kind == BoxKind::ClosedLayer && graph.depth(id) == graph.depth(view[box].node)) {
            const std::uint32_t count = kernels[id.index()];
            auto& [fewest, most] = view.kernels.try_emplace(box, count, count).first->second;
            std::tie(fewest, most) = std::pair(std::min(fewest, count), std::max(most, count));
        }
    }
}

} // namespace

NodeId unfoldedReaderOf(const Graph& graph, NodeId op) {
    while (op && (!graph.isOp(op) || graph.op(op).folded)) {
        op = graph.edgesFrom(op).empty() ? NodeId() : graph.edgesFrom(op).front().to;
    }
    return op;
}

std::vector<NodeId> singledOutBy(const ViewOptions& options) {
    std::vector<NodeId> ops;
    if (const auto& annotations = options.annotations) {
        std::ranges::transform(annotations->cuts, std::back_inserter(ops), &Annotations::Cut::op);
        std::ranges::copy(annotations->alerts | std::views::keys, std::back_inserter(ops));
        ops.push_back(annotations->nan);
    }
    std::erase(ops, NodeId());
    return ops;
}

void annotate(View& view) {
    if (const auto& annotations = view.options.annotations) {
        addCuts(view, annotations->cuts);
        countKernels(view, annotations->kernels);
        for (const auto& [op, text] : annotations->alerts) {
            const NodeId drawn = unfoldedReaderOf(*view.graph, op);
            if (const BoxId box = drawn ? view.boxOf(drawn) : BoxId(); box && !view[box].isFrame()) {
                view.alerts[box] = text + (view[box].contents ? ", inside" : "");
            }
        }
    }
}

} // namespace fusescope
