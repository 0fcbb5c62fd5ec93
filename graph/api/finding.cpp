#include "graph/api/finding.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/view/op_text.h"

#include <map>

namespace fusescope {
namespace {

/// Tries each entry of one of the graph's tables once, however many nodes share it.
class Answers {
public:
    explicit Answers(const TextFilter& accepts) : accepts_(accepts) {}

    template <class Texts>
    bool operator()(std::size_t entry, const Texts& texts) {
        known_.resize(std::max(known_.size(), entry + 1), -1);
        if (known_[entry] < 0) {
            known_[entry] = std::ranges::any_of(texts(), accepts_) ? 1 : 0;
        }
        return known_[entry] > 0;
    }

private:
    const TextFilter& accepts_;
    std::vector<std::int8_t> known_;
};

} // namespace

std::vector<NodeId> findNodes(const Graph& graph, const Axes& axes, const TextFilter& accepts) {
    Answers modules(accepts);
    Answers methods(accepts);
    Answers schemas(accepts);
    Answers sites(accepts);
    Answers types(accepts);
    std::map<std::pair<TypeId, const void*>, bool> namedShapes;
    const auto fitsNamedShape = [&](NodeId tensor) {
        if (!axes.hasNames(graph, tensor)) {
            return false;
        }
        const auto [known, isNew] = namedShapes.try_emplace({graph.tensor(tensor).type, &axes.of(tensor)});
        if (isNew) {
            const std::string text = axes.briefText(graph, tensor);
            known->second = accepts(text) || accepts(withPlainCrosses(text));
        }
        return known->second;
    };
    const auto fitsType = [&](NodeId tensor) {
        return fitsNamedShape(tensor) || types(graph.tensor(tensor).type.index(), [&] {
                   const std::string text = typeText(graph.type(tensor));
                   return std::array{text, withPlainCrosses(text),
                                     valueText(graph, Value::list(graph.type(tensor).shape))};
               });
    };
    const auto fitsModule = [&](NodeId layer) {
        return modules(graph.layer(layer).module.index(),
                       [&] { return std::array{graph.name(layer), graph.module(layer).type}; }) ||
               (graph.layer(layer).method && methods(graph.layer(layer).method.index(), [&] {
                    return std::array{std::string(graph.method(layer))};
                }));
    };
    std::vector<NodeId> hits;
    for (const NodeId id : graph.ids()) {
        bool fits = false;
        if (graph.isLayer(id)) {
            fits = fitsModule(id);
        } else if (graph.isOp(id)) {
            const Op& op = graph.op(id);
            fits =
                schemas(op.schema.index(),
                        [&] { return std::array{graph.name(id), std::string(shortName(graph.name(id)))}; }) ||
                (op.site && sites(op.site.index(), [&] { return std::array{sourceText(graph, id)}; })) ||
                (op.firstResult && fitsType(op.firstResult));
        } else if (!graph.name(id).empty()) {
            fits = accepts(graph.name(id)) || (!graph.tensor(id).producer && fitsType(id));
        }
        // A layer that fits stands for its own parameters, and for the op that it begins with.
        const NodeId parent = graph.parent(id);
        if (fits && (graph.isLayer(id) || hits.empty() || hits.back() != parent || !parent)) {
            hits.push_back(id);
        }
    }
    return hits;
}

std::vector<NodeId> withFusedHits(std::vector<NodeId> hits, const Graph& recording, const Graph& fused,
                                  const TextFilter& accepts) {
    const auto isHit = [&](const Fusion::Part& part) {
        return std::ranges::binary_search(hits, part.op) ||
               (part.module && std::ranges::binary_search(hits, recording.parent(part.op)));
    };
    std::vector<NodeId> added;
    for (const NodeId op : fused.ops()) {
        if (const auto& fusion = fused.op(op).fusion;
            fusion && std::ranges::none_of(fusion->parts, isHit) && accepts(describeOp(fused, op).name)) {
            added.push_back(fusion->parts.front().op);
        }
    }
    hits.insert(hits.end(), added.begin(), added.end());
    std::ranges::sort(hits);
    return hits;
}

Spotlight trace(const View& view, const std::vector<NodeId>& starts, bool upstream) {
    const Graph& graph = *view.graph;
    std::vector<bool> reached(graph.size());
    std::ranges::for_each(starts, [&](NodeId id) { reached[id.index()] = true; });
    for (const NodeId id : graph.ids()) { // A layer starts from all that is in it.
        reached[id.index()] = reached[id.index()] || (graph.parent(id) && graph.isLayer(graph.parent(id)) &&
                                                      reached[graph.parent(id).index()]);
    }
    for (std::size_t step = 0; step < graph.size(); ++step) {
        const NodeId id(upstream ? graph.size() - 1 - step : step);
        for (const Edge& edge : !reached[id.index()] ? Edges()
                                : upstream           ? graph.edgesInto(id)
                                                     : graph.edgesFrom(id)) {
            if (edge.kind != EdgeKind::Order) {
                reached[(upstream ? edge.from : edge.to).index()] = true;
            }
        }
    }
    Spotlight lit{std::vector<bool>(view.boxes.size()), {}};
    for (const NodeId op : graph.ops()) {
        if (const BoxId box = view.boxOf(op); box && reached[op.index()]) {
            lit.boxes[box.index()] = true;
        }
    }
    for (const BoxId id : view.ids() | std::views::reverse) {
        const Box& box = view[id];
        if (lit.boxes[id.index()] || (box.node && reached[box.node.index()])) {
            lit.boxes[id.index()] = lit.boxes[box.parent ? box.parent.index() : 0] = true;
        }
    }
    for (const Link& link : view.links) {
        lit.links.push_back(reached[link.node.index()] && lit.boxes[link.from.index()] &&
                            std::ranges::any_of(link.to, [&](BoxId box) { return lit.boxes[box.index()]; }));
    }
    return lit;
}

} // namespace fusescope
