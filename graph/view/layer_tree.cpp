#include "graph/view/layer_tree.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/view/bookkeeping.h"

#include <algorithm>
#include <fmt/format.h>
#include <fnmatch.h>

namespace fusescope {
namespace {

constexpr std::uint8_t wishedOpen = 1;
constexpr std::uint8_t wishedClosed = 2;
constexpr std::uint8_t markedOp = 1;
constexpr std::uint8_t hiddenOp = 2;

bool fitsAny(const std::string& text, const std::vector<std::string>& patterns) {
    return std::ranges::any_of(patterns,
                               [&](const std::string& pattern) { return fitsPattern(text, pattern); });
}

/// To open a layer, those around it are opened too, unless they are wished closed.
std::vector<std::uint8_t> wishesOf(const Graph& graph, const ViewOptions& options,
                                   const std::vector<NodeId>& marked) {
    std::vector<std::uint8_t> byModule;
    for (const Module& module : graph.modules()) {
        const auto fits = [&](const auto& patterns) {
            return fitsAny(module.path, patterns) || fitsAny(module.type, patterns);
        };
        byModule.push_back(fits(options.closePatterns)  ? wishedClosed
                           : fits(options.openPatterns) ? wishedOpen
                                                        : 0);
    }
    std::vector<std::uint8_t> wishes(graph.size());
    for (const NodeId id : graph.ids() | std::views::reverse) {
        std::uint8_t& wish = wishes[id.index()];
        wish = graph.isLayer(id) ? std::max(wish, byModule[graph.layer(id).module.index()]) : 0;
        if (wish == wishedOpen && graph.parent(id)) {
            wishes[graph.parent(id).index()] = wishedOpen;
        }
    }
    // An op that is hidden in one copy and not in another must not be folded onto it either.
    for (const NodeId op : graph.ops() | std::views::take(options.hideViews ? graph.size() : 0)) {
        wishes[op.index()] = isHiddenView(graph, op, options) ? hiddenOp : 0;
    }
    std::ranges::for_each(marked, [&](NodeId op) { wishes[op.index()] |= markedOp; });
    return wishes;
}

std::size_t slotOf(const Graph& graph, NodeId layer) {
    return layer ? graph.numberOf(layer) + 1 : 0;
}

std::size_t foldedAway(const std::vector<Repeat>& repeats) {
    std::size_t siblings = 0;
    for (const Repeat& repeat : repeats) {
        siblings += repeat.period * (repeat.count - 1);
    }
    return siblings;
}

} // namespace

LayerTree::LayerTree(const Graph& graph, const ViewOptions& options, std::vector<NodeId> marked)
    : wishes_(wishesOf(graph, options, marked)), repeats(graph, wishes_), aliases(graph),
      constants(graph, aliases), digest(graph, constants), graph_(graph), isShown_(graph.ops().size()),
      shownOps_(graph), hidesViews_(options.hideViews), marked_(std::move(marked)),
      opens_(options.openPatterns), closes_(options.closePatterns) {
    auto working = graph.ids() | std::views::filter([&](NodeId id) { return graph.rangeOf(id).size() > 0; });
    for (const NodeId id : working | std::views::reverse) {
        if (graph.isOp(id)) {
            isShown_[graph.positionOf(id)] = !graph.op(id).folded && !isHiddenView(graph, id, options);
        }
        if (const NodeId parent = graph.parent(id)) {
            shownOps_[parent] += static_cast<std::uint32_t>(shownOps(id));
        }
    }
    children_ = {graph.layerCount() + 1, [&](const auto& put) {
                     for (const NodeId id : working) {
                         put(slotOf(graph, graph.parent(id)), id);
                     }
                 }};
}

std::optional<bool> LayerTree::wishFor(NodeId layer) const {
    return wishes_[layer.index()] == 0 ? std::nullopt : std::optional(wishes_[layer.index()] == wishedOpen);
}

std::optional<bool> LayerTree::wishFor(const std::string& title) const {
    return fitsAny(title, closes_)  ? std::optional(false)
           : fitsAny(title, opens_) ? std::optional(true)
                                    : std::nullopt;
}

bool LayerTree::allHaveRole(OpRange range, Role role) const {
    if (roles_.empty()) {
        for (std::size_t end = 0; const Role each : rolesOf(graph_)) {
            if (roles_.empty() || roles_.back().role != each) {
                roles_.push_back({each});
            }
            roles_.back().end = ++end;
        }
    }
    const RoleRun& run = *std::ranges::upper_bound(roles_, range.begin, {}, &RoleRun::end);
    return run.role == role && run.end >= range.end;
}

const std::vector<Repeat>& LayerTree::unitsAmong(std::span<const NodeId> siblings, bool anySize) const {
    constexpr std::size_t few = 3;
    const auto [entry, isNew] =
        found_.try_emplace({siblings.empty() ? NodeId() : siblings.front(), siblings.size(), anySize});
    if (!isNew) {
        return entry->second;
    }
    std::vector<Repeat> best;
    for (const Sizes sizes : {Sizes::All, Sizes::Undecided, Sizes::None}) {
        if ((sizes == Sizes::All || siblings.size() - foldedAway(best) > few) &&
            (anySize || sizes != Sizes::None)) {
            std::vector<Repeat> others = repeats.among(siblings, sizes);
            if (foldedAway(others) > foldedAway(best)) {
                best = std::move(others);
            }
        }
    }
    return entry->second = withSingles(best, siblings.size());
}

const std::vector<std::size_t>& LayerTree::runsIn(std::span<const NodeId> siblings,
                                                  const std::vector<Repeat>& units, std::size_t most) const {
    const auto [entry, isNew] = runs_.try_emplace({units.data(), most});
    if (isNew) {
        entry->second = runsAmong(graph_, siblings, units, most);
    }
    return entry->second;
}

const Steps& LayerTree::stepsIn(NodeId layer) const {
    const auto [entry, isNew] = steps_.try_emplace(layer);
    if (isNew) {
        entry->second = stepsAmong(graph_, repeats, childrenOf(layer));
    }
    return entry->second;
}

const std::vector<Echo>& LayerTree::echoesIn(std::span<const std::size_t> starts, std::size_t length) const {
    const auto [entry, isNew] = echoes_.try_emplace({starts.front(), starts.size(), length});
    if (isNew) {
        entry->second = echoesOf(graph_, starts, length);
    }
    return entry->second;
}

std::span<const NodeId> LayerTree::childrenOf(NodeId layer) const {
    return children_[slotOf(graph_, layer)];
}

std::vector<Repeat> withSingles(const std::vector<Repeat>& repeats, std::size_t count) {
    std::vector<Repeat> units;
    auto repeat = repeats.begin();
    for (std::size_t next = 0; next < count; next += units.back().period * units.back().count) {
        units.push_back(repeat != repeats.end() && repeat->first == next ? *repeat++ : Repeat{next, 1, 1});
    }
    return units;
}

bool isHiddenView(const Graph& graph, NodeId op, const ViewOptions& options) {
    return options.hideViews && isPlainView(graph, op);
}

NodeId onlyLayer(const Graph& graph, const ViewOptions& options) {
    if (!options.only) {
        return {};
    }
    std::size_t calls = 0;
    std::uint32_t other = 0;
    for (const NodeId id : graph.ids()) {
        if (graph.isLayer(id) && graph.name(id) == *options.only) {
            if (graph.layer(id).call == options.call) {
                return id;
            }
            other = graph.layer(id).call;
            ++calls;
        }
    }
    if (options.phases == Phases::Backward && graph.isTrainingStep() && calls > 0) {
        throw UsageError(fmt::format("The backward pass does not go through call {} of the layer '{}'.",
                                     options.call, *options.only),
                         fmt::format("Choose one that it goes through, such as call {}.", other));
    }
    if (calls > 0) {
        throw UsageError(fmt::format("The layer '{}' has no call {}: the pass has {} of it.", *options.only,
                                     options.call, plural(calls, "call")),
                         "Calls are counted from 0, as in the summary.");
    }
    throw UsageError(
        fmt::format("No layer called '{}' ran.", *options.only),
        "Give a dotted path as named_modules() does, such as layer1.0. The JSON export lists them.");
}

bool fitsPattern(const std::string& text, const std::string& pattern) {
    return text == pattern || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

} // namespace fusescope
