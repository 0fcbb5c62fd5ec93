#include "graph/analysis/cost_rows.h"

#include "graph/analysis/parameters.h"
#include "graph/analysis/phases.h"
#include "graph/analysis/repeats.h"
#include "graph/core/node_text.h"
#include "graph/core/path_range.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace fusescope {
namespace {

void addUpRows(const Graph& graph, std::vector<CostRow>& rows) {
    ByOpOrLayer<CostRow*> rowOf(graph);
    for (CostRow& row : rows) {
        std::ranges::for_each(row.nodes, [&](NodeId id) { rowOf[id] = &row; });
    }
    std::vector<NodeId> counted(rows.size());
    const auto oncePerRow = [&](NodeId op, NodeId what, const auto& add) {
        for (NodeId id = op; id; id = graph.parent(id)) {
            if (CostRow* row = rowOf[id];
                row != nullptr &&
                std::exchange(counted[static_cast<std::size_t>(row - rows.data())], what) != what) {
                add(row->cost);
            }
        }
    };
    for (const NodeId op : graph.ops()) {
        oncePerRow(op, op, [own = costOf(graph, op)](Cost& cost) { cost.add(own); });
    }
    Parameters(graph).forEachRead([&](NodeId parameter, NodeId op) {
        oncePerRow(op, parameter, [&](Cost& cost) { cost.addParameter(graph, parameter); });
    });
}

std::string nameInParent(const Graph& graph, NodeId layer) {
    return relativePath(graph.name(layer), graph.parent(layer) ? graph.name(graph.parent(layer)) : "");
}

/// Unlike `nameInParent`, it is the same in every copy of the parent, even if it is only an index.
std::string keyInParent(const Graph& graph, NodeId layer) {
    const std::string scope = graph.parent(layer) ? graph.name(graph.parent(layer)) + "." : "";
    // One that was handed in from outside may have the name of one of the parent's own.
    return graph.name(layer).starts_with(scope) ? graph.name(layer).substr(scope.size())
                                                : "/" + graph.name(layer);
}

class RowFolder {
public:
    RowFolder(const Graph& graph, std::uint32_t depth, std::span<const std::uint8_t> marks = {})
        : graph_(graph), depth_(depth), repeats_(graph, marks) {
        for (const NodeId id : graph.ids()) {
            if (!graph.isTensor(id) && graph.depth(id) <= depth) {
                children_[graph.parent(id)].push_back(id);
            }
        }
    }

    void addInside(const std::vector<NodeId>& parents, std::vector<CostRow>& rows) {
        std::vector<CostRow> own;
        std::map<std::pair<std::string, std::string_view>, std::size_t> places;
        std::unordered_map<ModuleId, std::string> keys;
        for (const NodeId parent : parents) {
            const std::unordered_map<NodeId, std::string> ranges = rangesAmong(children_[parent]);
            for (const NodeId id : children_[parent]) {
                if (graph_.isLayer(id)) {
                    // A module that the copies share has its path in the first of them.
                    const std::string& key = ranges.contains(id) ? ranges.at(id)
                                                                 : keys.try_emplace(graph_.layer(id).module,
                                                                                    keyInParent(graph_, id))
                                                                       .first->second;
                    const auto [place, isNew] = places.try_emplace({key, graph_.module(id).type}, own.size());
                    (isNew ? own.emplace_back() : own[place->second]).nodes.push_back(id);
                }
            }
        }
        for (CostRow& row : own) {
            row.name = pathRange(graph_, row.nodes, [&](NodeId id) { return nameInParent(graph_, id); });
            rows.push_back(row);
            if (graph_.depth(row.nodes.front()) < depth_) {
                addInside(row.nodes, rows);
            }
        }
    }

private:
    /// "h.0–11" for each of twelve identical layers.
    [[nodiscard]] std::unordered_map<NodeId, std::string> rangesAmong(std::vector<NodeId> siblings) const {
        std::erase_if(siblings, [&](NodeId id) { return graph_.rangeOf(id).size() == 0; });
        std::unordered_map<NodeId, std::string> ranges;
        if (std::ranges::none_of(siblings, [&](NodeId id) { return graph_.isLayer(id); })) {
            return ranges;
        }
        for (const Repeat& repeat : repeats_.among(siblings, Sizes::Undecided)) {
            for (std::size_t first = repeat.first; first < repeat.first + repeat.period; ++first) {
                if (!graph_.isLayer(siblings[first])) {
                    continue;
                }
                std::vector<NodeId> copies(repeat.count);
                for (std::size_t copy = 0; copy < repeat.count; ++copy) {
                    copies[copy] = siblings[first + (copy * repeat.period)];
                }
                const std::string range =
                    pathRange(graph_, copies, [&](NodeId id) { return keyInParent(graph_, id); });
                std::ranges::for_each(copies, [&](NodeId copy) { ranges[copy] = range; });
            }
        }
        return ranges;
    }

    const Graph& graph_;
    std::uint32_t depth_;
    Repeats repeats_;
    std::unordered_map<NodeId, std::vector<NodeId>> children_;
};

/// By node of the forward pass, whether it is a layer with ops that the backward pass ran again.
std::vector<std::uint8_t> recomputedIn(const Graph& step, const Projection& forward) {
    std::vector<bool> isRecomputed(step.size());
    for (const NodeId op : step.ops()) {
        for (NodeId id = step.op(op).phase == Phase::Recompute ? step.parent(op) : NodeId();
             id && !isRecomputed[id.index()]; id = step.parent(id)) {
            isRecomputed[id.index()] = true;
        }
    }
    std::vector<std::uint8_t> marks(forward.recorded.size());
    std::ranges::transform(forward.recorded, marks.begin(),
                           [&](RecordedId id) { return id && isRecomputed[id.index()] ? 1 : 0; });
    return marks;
}

/// In a training step, the ops of a layer do not follow one another. Its forward pass says which are alike.
std::vector<CostRow> foldedRows(const Graph& graph, std::uint32_t depth) {
    std::vector<CostRow> rows;
    if (!graph.isTrainingStep()) {
        RowFolder(graph, depth).addInside({NodeId()}, rows);
        return rows;
    }
    const Projection forward = projectionOf(graph, Phases::Forward);
    const std::vector<std::uint8_t> marks = recomputedIn(graph, forward);
    RowFolder(forward.graph, depth, marks).addInside({NodeId()}, rows);
    for (CostRow& row : rows) {
        std::ranges::for_each(row.nodes, [&](NodeId& id) { id = forward.recorded[id.index()]; });
    }
    return rows;
}

} // namespace

std::vector<CostRow> layerRows(const Graph& graph, std::uint32_t depth, bool fold) {
    std::vector<CostRow> rows = fold ? foldedRows(graph, depth) : std::vector<CostRow>();
    for (const NodeId id : graph.ids()) {
        if (!fold && graph.isLayer(id) && graph.depth(id) <= depth) {
            rows.push_back({nameInParent(graph, id), {id}});
        }
    }
    for (const NodeId op : graph.ops() | std::views::take(rows.empty() ? graph.size() : 0)) {
        rows.push_back({mention(graph, op), {op}});
    }
    addUpRows(graph, rows);
    return rows;
}

std::vector<CostRow> groupedRows(const Graph& graph, GroupBy by) {
    std::vector<CostRow> rows;
    std::unordered_map<std::string, std::size_t> places;
    for (const NodeId id : graph.ids()) {
        if (by == GroupBy::Class ? graph.isLayer(id) : graph.isOp(id)) {
            // Two files may have one name, so a line goes by its whole path.
            const Site* site = by == GroupBy::Source ? graph.site(id) : nullptr;
            const std::string name = by == GroupBy::Class ? graph.module(id).type
                                     : by == GroupBy::Op  ? graph.name(id)
                                     : site != nullptr    ? site->file + ":" + std::to_string(site->line)
                                                          : "";
            const auto [place, isNew] = places.try_emplace(name, rows.size());
            (isNew ? rows.emplace_back(CostRow{name}) : rows[place->second]).nodes.push_back(id);
        }
    }
    addUpRows(graph, rows);
    return rows;
}

} // namespace fusescope
