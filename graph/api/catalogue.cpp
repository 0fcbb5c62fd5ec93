#include "graph/api/catalogue.h"

#include "graph/analysis/aliases.h"
#include "graph/core/path_range.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/plan_regions.h"
#include <algorithm>
#include <fmt/format.h>
#include <numeric>

namespace fusescope {
namespace {

constexpr const char* digits = "0123456789";

std::string withoutDigits(std::string text) {
    std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
    return text;
}

/// The layer that holds it all. For one op alone in its layer, that is the layer.
NodeId homeOf(const Graph& graph, const Candidate& candidate) {
    NodeId home = graph.parent(candidate.ops.back());
    for (const NodeId op : candidate.ops) {
        home = commonLayer(graph, home, op);
    }
    return home;
}

std::string likenessOf(const Graph& graph, const Candidate& candidate) {
    if (const auto& refusal = candidate.refusal) {
        const NodeId obstacle = refusal->obstacle;
        return fmt::format("{} {} {}", candidate.rule, withoutDigits(refusal->reason),
                           obstacle && graph.isOp(obstacle) ? graph.op(obstacle).site.index() : 0);
    }
    const NodeId home = homeOf(graph, candidate);
    std::size_t hash = 0; // A candidate may have millions of ops.
    for (const NodeId op : candidate.ops) {
        const NodeId layer = graph.parent(op);
        const std::string_view path = layer != home ? std::string_view(graph.name(layer)) : "";
        const std::string_view leaf = path.substr(path.rfind('.') + 1);
        for (const std::size_t part :
             {std::hash<std::string>()(graph.name(op)), graph.op(op).site.index(),
              leaf.find_first_not_of(digits) == std::string::npos ? 0
                                                                  : std::hash<std::string_view>()(leaf)}) {
            hash = (hash ^ part) * 0x100000001B3U;
        }
    }
    return fmt::format("{} {} {}", candidate.rule, home ? graph.module(home).type : "", hash);
}

Shelf shelfOf(const Fusions& fusions, const std::vector<bool>& usual, const std::vector<bool>& runnable,
              std::size_t index) {
    const Candidate& candidate = fusions.candidates[index];
    const auto isLargestIn = [&](const std::vector<bool>& plan) {
        return plan[index] &&
               std::ranges::none_of(candidate.neededBy, [&](std::size_t user) { return plan[user]; });
    };
    return index >= fusions.firstGroup() ? Shelf::Group
           : candidate.refusal           ? Shelf::Blocked
           : isLargestIn(runnable)       ? Shelf::Proposed
           : isLargestIn(usual)          ? Shelf::Estimate
                                         : Shelf::Other;
}

/// Its layer or, if that holds much else, the first layer inside that it has.
NodeId namingLayerOf(const Graph& graph, const Candidate& candidate) {
    const NodeId home = homeOf(graph, candidate);
    const auto inner =
        std::ranges::find_if(candidate.ops, [&](NodeId op) { return graph.parent(op) != home; });
    return inner == candidate.ops.end() ? home : graph.parent(*inner);
}

std::string pathOf(const Graph& graph, NodeId layer) {
    return !layer ? "" : graph.name(layer).empty() ? graph.module(layer).type : graph.name(layer);
}

/// The op that makes its first operand, or the first that reads its result, looking through views.
NodeId neighbourOf(const Graph& graph, NodeId op, bool forward) {
    constexpr int mostViews = 16;
    for (int step = 0; op && step < mostViews && (step == 0 || isView(graph, op)); ++step) {
        const NodeId tensor = forward ? graph.op(op).firstResult : graph.firstOperand(op);
        op = !tensor                           ? NodeId()
             : !forward                        ? graph.tensor(tensor).producer
             : graph.edgesFrom(tensor).empty() ? NodeId()
                                               : graph.edgesFrom(tensor).front().to;
        op = op && graph.isOp(op) ? op : NodeId();
    }
    return op;
}

} // namespace

Catalogue::Catalogue(const Graph& recording, const Fusions& fusions)
    : familyPlaces(fusions.candidates.size()) {
    const std::vector<bool> usual = fusions.flagsOf(fusions.defaultPlan);
    const std::vector<bool> runnable = fusions.flagsOf(runnablePart(fusions, fusions.defaultPlan));
    const auto startOf = [&](std::size_t index) { return fusions.candidates[index].ops.front(); };
    std::map<std::pair<Shelf, std::string>, std::size_t> known;
    byOp.reserve(std::transform_reduce(fusions.candidates.begin(), fusions.candidates.end(), std::size_t{0},
                                       std::plus(), [](const Candidate& each) { return each.ops.size(); }));
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        const Shelf shelf = shelfOf(fusions, usual, runnable, index);
        const auto [entry, isNew] = known.try_emplace(
            {shelf, shelf == Shelf::Group ? std::to_string(index) : likenessOf(recording, candidate)},
            families.size());
        if (isNew) {
            families.push_back({shelf, labelOf(recording, fusions, index)});
        }
        families[entry->second].members.push_back(index);
        families[entry->second].traffic += candidate.refusal ? 0 : trafficSavedBy(fusions, index);
        std::ranges::for_each(candidate.ops, [&](NodeId op) { byOp.emplace_back(op, index); });
    }
    std::ranges::stable_sort(families, {}, [](const Family& family) {
        return std::tuple(family.shelf, -family.traffic, -std::ssize(family.members));
    });
    for (std::size_t place = 0; place < families.size(); ++place) {
        std::vector<std::size_t>& members = families[place].members;
        std::ranges::stable_sort(members, {}, startOf);
        std::ranges::for_each(members, [&](std::size_t member) { familyPlaces[member] = place; });
        if (families[place].shelf != Shelf::Other) {
            tour.push_back(members.front());
        }
    }
    std::ranges::stable_sort(tour, {}, startOf);
    std::ranges::sort(byOp, [&](const auto& a, const auto& b) {
        const auto rankOf = [&](std::size_t index) {
            return std::pair(-std::ssize(fusions.candidates[index].ops), index);
        };
        return a.first != b.first ? a.first < b.first : rankOf(a.second) < rankOf(b.second);
    });
}

std::vector<std::size_t> Catalogue::holding(NodeId op) const {
    const auto found =
        std::ranges::equal_range(byOp, op, {}, &std::pair<NodeId, std::uint32_t>::first) | std::views::values;
    return {found.begin(), found.end()};
}

std::optional<std::size_t> Catalogue::beside(std::optional<std::size_t> candidate, bool forward) const {
    if (tour.empty()) {
        return std::nullopt;
    }
    const auto here = candidate ? std::ranges::find(tour, familyOf(*candidate).members.front()) : tour.end();
    if (forward) {
        return here == tour.end() || here + 1 == tour.end() ? tour.front() : *(here + 1);
    }
    return here == tour.begin() ? tour.back() : *(here - 1);
}

std::string placesText(const Graph& recording, const Fusions& fusions, std::span<const std::size_t> members) {
    std::vector<NodeId> layers;
    for (const std::size_t member : members) {
        layers.push_back(namingLayerOf(recording, fusions.candidates[member]));
    }
    std::vector<std::string> paths;
    for (const NodeId layer : oneCallOfEach(recording, layers)) {
        paths.push_back(pathOf(recording, layer));
    }
    if (members.size() == 1) {
        const std::uint32_t call = layers.front() ? recording.layer(layers.front()).call : 0;
        return call > 0 ? fmt::format("{} #{}", paths.front(), call) : paths.front();
    }
    // The members of a family that is not blocked are in layers of one class.
    const Candidate& first = fusions.candidates[members.front()];
    const NodeId home = first.refusal ? NodeId() : homeOf(recording, first);
    return fmt::format("{} ×{}",
                       numberedRange(paths).value_or(home ? "in " + recording.module(home).type
                                                          : paths.front() + " and others"),
                       grouped(members.size()));
}

std::string whyUnfused(const Graph& recording, const Fusions& fusions, NodeId op) {
    if (isView(recording, op) || isNoOp(recording, op)) {
        return "It moves no data, so fusing it would save nothing.";
    }
    std::vector<std::string> neighbours;
    for (const bool forward : {false, true}) {
        if (const NodeId other = neighbourOf(recording, op, forward)) {
            neighbours.push_back(
                fmt::format("the {} {} it", shortName(recording.name(other)), forward ? "after" : "before"));
        }
    }
    const char* rules = fusions.rules.size() < allRules().size() ? "No rule that is switched on" : "No rule";
    return neighbours.empty() ? "It has no neighbour to fuse with."
                              : fmt::format("{} joins {} with {}.", rules, shortName(recording.name(op)),
                                            join(neighbours, " or "));
}

} // namespace fusescope
