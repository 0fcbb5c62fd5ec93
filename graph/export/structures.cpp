#include "graph/export/structures.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/findings.h"
#include "graph/core/node_text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

Structures::Structures(const Graph& graph, const Outline& outline, const Axes& axes,
                       std::span<const Region> regions)
    : graph_(graph), outline_(outline), axes_(axes), singular_{firstNan(graph)} {
    for (const Region& region : regions) {
        std::ranges::for_each(region.ops, [&](NodeId op) { regions_[op] = &region; });
    }
    std::ranges::for_each(axes.clashes(), [&](const Axes::Clash& clash) { singular_.insert(clash.op); });
    singular_.insert(graph.info().failure ? graph.info().failure->node : NodeId());
}

std::size_t Structures::of(std::size_t layer) const {
    std::size_t hash = 0;
    std::unordered_map<NodeId, std::size_t> outside;
    for (std::size_t place = layer; place < outline_.endOf(layer); ++place) {
        const NodeId id = outline_[place];
        std::string text =
            fmt::format("{} {} {} ", hash, outline_.endOf(place) - place, singular_.contains(id) ? place : 0);
        text += graph_.isOp(id)
                    ? textOfOp(id, layer, outside)
                    : fmt::format(
                          "{} {} {}", calleeText(graph_, id), viaName(graph_.layer(id).via),
                          place == layer ? "" : relativePath(graph_.name(id), graph_.name(outline_[layer])));
        hash = std::hash<std::string>()(text);
    }
    return hash;
}

/// What lies outside the layer is numbered in the order of its first use.
std::string Structures::textOfOp(NodeId op, std::size_t layer,
                                 std::unordered_map<NodeId, std::size_t>& outside) const {
    const auto offsetOf = [&](NodeId id) {
        const std::size_t place = outline_.placeOf(id);
        return place > layer && place < outline_.endOf(layer) ? place - layer : 0;
    };
    const auto tensorText = [&](NodeId tensor) {
        return fmt::format(
            " {} {} {} {}", axes_.typeText(graph_, tensor), originName(graph_.tensor(tensor).origin),
            graph_.tensor(tensor).producer ? withoutIndices(graph_.name(tensor))
                                           : relativePath(graph_.name(tensor), graph_.name(outline_[layer])),
            singular_.contains(tensor));
    };
    // Whether a leak is a warning depends on all that came before it.
    std::string text =
        fmt::format("{} {} {} {}", graph_.name(op), sourceText(graph_, op), copiesToReshape(graph_, op),
                    graph_.op(op).leak != Leak::None ? op.index() : 0);
    std::ranges::for_each(graph_.op(op).arguments,
                          [&](const Value& argument) { text += " " + valueText(graph_, argument); });
    for (const Edge& edge : graph_.edgesInto(op)) {
        const bool isTensor = graph_.isTensor(edge.from);
        const std::size_t maker = offsetOf(isTensor ? graph_.tensor(edge.from).producer : edge.from);
        text += fmt::format(" {} {} {}", kindName(edge.kind), maker,
                            maker == 0 ? outside.try_emplace(edge.from, outside.size()).first->second
                            : isTensor ? graph_.tensor(edge.from).slot
                                       : 0);
        text += isTensor ? tensorText(edge.from) : "";
    }
    for (const NodeId result : graph_.results(op)) {
        const bool leaves = graph_.isOutput(result) ||
                            std::ranges::any_of(graph_.edgesFrom(result),
                                                [&](const Edge& edge) { return offsetOf(edge.to) == 0; });
        text += tensorText(result) + (leaves ? " leaves" : "");
    }
    if (const auto found = regions_.find(op); found != regions_.end()) {
        const Region& region = *found->second;
        text +=
            fmt::format(" {} {} {} {} {} {}", region.label, region.note, static_cast<int>(region.state),
                        offsetOf(region.ops.front()), offsetOf(region.ops.back()), offsetOf(region.obstacle));
    }
    return text;
}

} // namespace fusescope
