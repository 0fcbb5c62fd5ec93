#include "graph/view/boxes.h"

#include "graph/analysis/cost.h"
#include "graph/core/error.h"

#include <algorithm>
#include <format>
#include <utility>

namespace fusescope {
namespace {

NodeId firstCallOf(const Graph& graph, const std::string& path) {
    for (const NodeId id : graph.ids()) {
        if (graph.isLayer(id) && graph.name(id) == path) {
            return id;
        }
    }
    throw UsageError(
        std::format("No layer called '{}' ran.", path),
        "Give a dotted path as named_modules() does, such as layer1.0. The JSON export lists them.");
}

class BoxMaker {
public:
    BoxMaker(View& view, const LayerTree& layerTree)
        : view_(view), graph_(*view.graph), layerTree_(layerTree) {}

    Twins run() && {
        view_.boxOf.assign(graph_.size(), {});
        const BoxId canvas = addBox(view_, BoxKind::Canvas, {}, {});
        if (layerTree_.only) {
            addItem(layerTree_.only, canvas, 0);
        } else {
            addItems(layerTree_.childrenOf({}), canvas, 0);
        }
        markFailure();
        return std::move(twins_);
    }

private:
    void addItems(const std::vector<NodeId>& items, BoxId parent, std::uint32_t depth) {
        std::size_t next = 0;
        for (const Repeat& repeat :
             layerTree_.repeats ? layerTree_.repeats->among(items) : std::vector<Repeat>()) {
            for (; next < repeat.first; ++next) {
                addItem(items[next], parent, depth);
            }
            addRepeat(std::span(items).subspan(next, repeat.period * repeat.count), repeat, parent, depth);
            next += repeat.period * repeat.count;
        }
        for (; next < items.size(); ++next) {
            addItem(items[next], parent, depth);
        }
    }

    void addRepeat(std::span<const NodeId> items, const Repeat& repeat, BoxId parent, std::uint32_t depth) {
        const std::span<const NodeId> copy = items.first(repeat.period);
        if (std::ranges::none_of(copy, [&](NodeId id) { return layerTree_.shownOps(id) > 0; })) {
            return;
        }
        const BoxId box(view_.boxes.size());
        if (repeat.period == 1) {
            addItem(copy.front(), parent, depth);
        } else {
            addItems({copy.begin(), copy.end()}, addBox(view_, BoxKind::Loop, {}, parent), depth);
        }
        view_.boxes[box.index()].copies = static_cast<std::uint32_t>(repeat.count);
        view_.boxes[box.index()].lastCopy = items.back();
        view_.boxes[box.index()].sideBySide = !repeat.chained;

        const Repeats& repeats = *layerTree_.repeats;
        const std::size_t begin = repeats.rangeOf(items.front()).begin;
        const std::size_t length = repeats.rangeOf(copy.back()).end - begin;
        twins_.resize(graph_.size());
        for (std::size_t position = begin + length; position < repeats.rangeOf(items.back()).end;
             ++position) {
            NodeId op = graph_.ops()[position];
            NodeId twin = graph_.ops()[begin + ((position - begin) % length)];
            twins_[op.index()] = twins_[twin.index()] ? twins_[twin.index()] : twin;
            for (; op != twin && !view_.boxOf[op.index()];
                 op = graph_.parent(op), twin = graph_.parent(twin)) {
                view_.boxOf[op.index()] = view_.boxOf[twin.index()];
            }
        }
    }

    void addItem(NodeId id, BoxId parent, std::uint32_t depth) {
        if (layerTree_.shownOps(id) == 0) {
            return;
        }
        if (graph_.isLayer(id) && layerTree_.shownOps(id) > 1) {
            const auto& opened = view_.options.opened;
            const auto choice = opened.empty() ? opened.end() : opened.find(keyOf(graph_, id));
            if (choice != opened.end() ? choice->second : inherited_.value_or(depth < view_.options.depth)) {
                const auto& whole = view_.options.openedWhole;
                const auto own = whole.empty() ? whole.end() : whole.find(keyOf(graph_, id));
                const std::optional<bool> outer =
                    std::exchange(inherited_, own != whole.end() ? own->second : inherited_);
                view_.boxOf[id.index()] = addBox(view_, BoxKind::OpenLayer, id, parent);
                addItems(layerTree_.childrenOf(id), view_.boxOf[id.index()], depth + 1);
                inherited_ = outer;
            } else {
                const BoxId box = addBox(view_, BoxKind::ClosedLayer, id, parent);
                view_.boxes[box.index()].contents = std::make_unique<Contents>();
                swallow(id, box);
            }
            return;
        }
        const BoxId box = addBox(view_, BoxKind::Op, id, parent);
        view_.boxes[box.index()].outer = id;
        swallow(id, box);
    }

    /// Puts a layer's whole content, or an op, into one box.
    void swallow(NodeId id, BoxId boxId) {
        if (layerTree_.shownOps(id) == 0 && view_[boxId].kind == BoxKind::Op) {
            return;
        }
        view_.boxOf[id.index()] = boxId;
        if (graph_.isLayer(id)) {
            for (const NodeId child : layerTree_.childrenOf(id)) {
                swallow(child, boxId);
            }
            return;
        }
        Box& box = view_.boxes[boxId.index()];
        box.varies =
            box.varies || (graph_.op(id).leak != Leak::None && layerTree_.constants.dependsOnInput(id));
        if (box.kind == BoxKind::Op) {
            box.node = id;
            return;
        }
        if (!graph_.op(id).folded) {
            ++box.contents->ops;
            box.contents->opsByCategory[static_cast<std::size_t>(graph_.meaning(id).category)] +=
                isView(graph_, id) ? 0U : 1U;
        }
        graph_.op(id).forEachOperand([&](NodeId operand) {
            if (graph_.tensor(operand).origin == Origin::Parameter &&
                std::exchange(countedIn_[operand], boxId) != boxId) {
                box.contents->parameters += elementCount(graph_.type(operand).shape);
            }
        });
    }

    void markFailure() {
        const auto& failure = graph_.info().failure;
        NodeId id = failure ? failure->node : NodeId();
        while (id && !view_.boxOf[id.index()]) {
            id = graph_.parent(id);
        }
        if (id) {
            view_.boxes[view_.boxOf[id.index()].index()].failed = true;
        }
    }

    View& view_;
    const Graph& graph_;
    const LayerTree& layerTree_;
    Twins twins_;
    std::optional<bool> inherited_; ///< From the nearest layer around that was opened or closed whole.
    std::unordered_map<NodeId, BoxId> countedIn_;
};

} // namespace

LayerTree::LayerTree(const Graph& graph, const ViewOptions& options, std::vector<NodeId> marked)
    : only(options.only ? firstCallOf(graph, *options.only) : NodeId()), aliases(graph),
      constants(graph, aliases), shownOps_(graph.size()), onlyPath_(options.only),
      hidesViews_(options.hideViews), marked_(std::move(marked)) {
    std::vector<bool> holdsOps(graph.size());
    for (const NodeId id : graph.ids() | std::views::reverse) {
        if (graph.isOp(id)) {
            shownOps_[id.index()] = graph.op(id).folded || isHiddenView(graph, id, options) ? 0 : 1;
        } else if (!holdsOps[id.index()]) {
            continue;
        }
        children_[graph.parent(id)].push_back(id);
        if (const NodeId parent = graph.parent(id)) {
            shownOps_[parent.index()] += shownOps_[id.index()];
            holdsOps[parent.index()] = true;
        }
    }
    for (auto& [layer, children] : children_) {
        std::ranges::reverse(children);
    }
    if (options.fold) {
        repeats.emplace(graph, marked_);
    }
}

const std::vector<NodeId>& LayerTree::childrenOf(NodeId layer) const {
    static const std::vector<NodeId> none;
    const auto found = children_.find(layer);
    return found == children_.end() ? none : found->second;
}

bool isHiddenView(const Graph& graph, NodeId op, const ViewOptions& options) {
    return options.hideViews && graph.edgesInto(op).size() == 1 && isView(graph, op);
}

Twins addBoxes(View& view, const LayerTree& layerTree) {
    return BoxMaker(view, layerTree).run();
}

BoxId addBox(View& view, BoxKind kind, NodeId node, BoxId parent) {
    const BoxId id(view.boxes.size());
    view.boxes.push_back({.kind = kind, .node = node, .parent = parent});
    if (parent) {
        view.boxes[parent.index()].children.push_back(id);
    }
    return id;
}

} // namespace fusescope
