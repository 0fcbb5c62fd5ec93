#include "graph/analysis/stretches.h"

#include "graph/analysis/constants.h"
#include "graph/core/node_maps.h"

#include <algorithm>
#include <utility>

namespace fusescope {
namespace {

std::string_view leafOfName(std::string_view name) {
    return name.substr(name.rfind('.') + 1);
}

/// Compares nodes with those one period after them.
class PeriodCheck {
public:
    explicit PeriodCheck(const Graph& graph)
        : graph_(graph), constants_(graph, Aliases(graph)), founders_(graph),
          firstCalls_(graph.modules().size()) {
        for (const NodeId id : graph.ids() | std::views::reverse) {
            if (graph.isLayer(id)) {
                firstCalls_[graph.layer(id).module.index()] = id;
            } else if (graph.isTensor(id) && graph.tensor(id).storage) {
                founders_[graph.tensor(id).storage] = id;
            }
        }
    }

    /// How many nodes in a row, from `first` on, come again.
    std::size_t lengthFrom(std::size_t first, std::size_t period) {
        first_ = first;
        period_ = period;
        for (at_ = first; at_ + period < graph_.size() && comesAgain(NodeId(at_), NodeId(at_ + period));) {
            ++at_;
        }
        return at_ - first;
    }

private:
    /// Whether the node at hand refers to `a` as the one a period later refers to `b`.
    [[nodiscard]] bool matches(NodeId a, NodeId b) const {
        if (!a || !b || a == b) {
            return a == b && (!a || a.index() < first_);
        }
        return b.index() == a.index() + period_ &&
               std::max(a.index(), at_) - std::min(a.index(), at_) <= Stretch::reach * period_;
    }

    [[nodiscard]] bool matches(ModuleId a, ModuleId b) const {
        return a && b ? graph_.modules()[a.index()].type == graph_.modules()[b.index()].type &&
                            matches(firstCalls_[a.index()], firstCalls_[b.index()])
                      : a == b;
    }

    [[nodiscard]] bool matches(Edges a, Edges b, NodeId Edge::* end) const {
        return std::ranges::equal(
            a, b, [&](const Edge& x, const Edge& y) { return x.kind == y.kind && matches(x.*end, y.*end); });
    }

    bool comesAgain(NodeId a, NodeId b) {
        if (graph_.kind(a) != graph_.kind(b) || !matches(graph_.parent(a), graph_.parent(b))) {
            return false;
        }
        if (graph_.isLayer(a)) {
            return graph_.layer(a).training == graph_.layer(b).training &&
                   matches(graph_.layer(a).module, graph_.layer(b).module);
        }
        return !graph_.isOutput(a) && !graph_.isOutput(b) &&
               constants_.isConstant(a) == constants_.isConstant(b) &&
               constants_.dependsOnInput(a) == constants_.dependsOnInput(b) &&
               matches(graph_.edgesInto(a), graph_.edgesInto(b), &Edge::from) &&
               matches(graph_.edgesFrom(a), graph_.edgesFrom(b), &Edge::to) &&
               (graph_.isOp(a) ? areSame(graph_.op(a), graph_.op(b))
                               : areSame(graph_.tensor(a), graph_.tensor(b)));
    }

    /// The edges have told that their tensors match.
    static bool areSame(const Op& a, const Op& b) {
        const auto fields = [](const Op& op) {
            return std::tie(op.schema, op.site, op.leak, op.random, op.hasTangents, op.outcome,
                            op.resultCount, op.phase, op.folded, op.helper);
        };
        return fields(a) == fields(b) && a.redistributes == b.redistributes && !a.fusion && !b.fusion &&
               areEqual(a.arguments, b.arguments, [](NodeId, NodeId) { return true; });
    }

    bool areSame(const Tensor& a, const Tensor& b) {
        const auto fields = [](const Tensor& tensor) {
            return std::tuple(tensor.type, tensor.origin, tensor.requiresGrad, tensor.causal, tensor.standsIn,
                              tensor.slot, leafOfName(tensor.name()));
        };
        const auto founderOf = [&](const Tensor& tensor) {
            return tensor.storage ? founders_[tensor.storage] : NodeId();
        };
        return fields(a) == fields(b) && a.origin != Origin::Input && matches(a.owner, b.owner) &&
               matches(founderOf(a), founderOf(b)) &&
               (a.values() && b.values() ? *a.values() == *b.values() : a.values() == b.values());
    }

    const Graph& graph_;
    Constants constants_;
    ByStorage<NodeId> founders_; ///< The first tensor on each.
    std::vector<NodeId> firstCalls_;
    std::size_t first_ = 0;
    std::size_t period_ = 0;
    std::size_t at_ = 0;
};

ByLayer<NodeId> nextSiblingLayers(const Graph& graph) {
    ByLayer<NodeId> next(graph);
    ByLayer<NodeId> firstInside(graph);
    NodeId firstOutside;
    for (const NodeId id : graph.ids() | std::views::reverse) {
        if (graph.isLayer(id)) {
            next[id] = std::exchange(graph.parent(id) ? firstInside[graph.parent(id)] : firstOutside, id);
        }
    }
    return next;
}

/// A quick test, which spares most graphs any comparing.
bool startsCopies(const Graph& graph, NodeId layer, std::size_t period, std::size_t count) {
    return layer.index() + (period * count) <= graph.size() &&
           std::ranges::all_of(std::views::iota(std::size_t{1}, count), [&](std::size_t copy) {
               const NodeId other(layer.index() + (copy * period));
               return graph.isLayer(other) && graph.parent(other) == graph.parent(layer) &&
                      graph.module(other).type == graph.module(layer).type;
           });
}

} // namespace

std::vector<Stretch> stretchesOf(const Graph& graph, std::size_t fewestCopies) {
    constexpr int mostLayersInCopy = 32;
    const ByLayer<NodeId> nextSibling = nextSiblingLayers(graph);
    std::optional<PeriodCheck> check;
    std::vector<Stretch> stretches;
    std::size_t effort = 0;
    for (std::size_t first = 0; first < graph.size() && effort < 4 * graph.size(); ++first) {
        const NodeId layer(first);
        NodeId next = graph.isLayer(layer) ? nextSibling[layer] : NodeId();
        for (int tried = 0; next && tried < mostLayersInCopy; ++tried, next = nextSibling[next]) {
            const std::size_t period = next.index() - first;
            if (!startsCopies(graph, layer, period, fewestCopies)) {
                continue;
            }
            const std::size_t length = (check ? *check : check.emplace(graph)).lengthFrom(first, period);
            effort += length + fewestCopies;
            if (const std::size_t count = (length / period) + 1; count >= fewestCopies) {
                stretches.push_back({first, period, count});
                first += (period * count) - 1;
                break;
            }
        }
    }
    return stretches;
}

} // namespace fusescope
