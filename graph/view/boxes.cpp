#include "graph/view/boxes.h"

#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/view/bookkeeping.h"
#include "graph/view/copy_names.h"

#include <algorithm>
#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

class BoxMaker {
public:
    BoxMaker(View& view, const LayerTree& layerTree, std::span<const std::uint32_t> ticks)
        : view_(view), graph_(*view.graph), options_(view.options), layerTree_(layerTree),
          repeats_(layerTree.repeats), ticks_(ticks) {}

    Twins run() && {
        view_.opBoxes.assign(graph_.ops().size(), {});
        const BoxId canvas = addBox(view_, BoxKind::Canvas, {}, {});
        if (view_.only) {
            addItem(view_.only, canvas, 0);
        } else {
            addInside({}, canvas, 0);
        }
        markFailure();
        return std::move(twins_);
    }

private:
    using Items = std::span<const NodeId>;

    void addInside(NodeId layer, BoxId frame, std::uint32_t depth) {
        const Items items = layerTree_.childrenOf(layer);
        if (!options_.fold || isInStep_ || layerTree_.stepsIn(layer).runs.empty()) {
            addItems(items, frame, depth, !options_.depth);
            return;
        }
        const Steps& steps = layerTree_.stepsIn(layer);
        isInStep_ = true;
        for (const std::vector<Steps::Step>& run : steps.runs) {
            const char* name = !steps.decodes ? "" : &run == steps.runs.data() ? Box::prefill : "decode";
            for (auto begin = run.begin(); begin != run.end();) {
                const auto end = std::find_if(begin + 1, run.end(), [&](const Steps::Step& step) {
                    return !areTickedAlike(items.subspan(begin->call, 1), items.subspan(step.call, 1));
                });
                addRun(items, {std::exchange(begin, end), end}, frame, depth, name);
            }
        }
        addBetween({items.subspan(steps.runs.back().back().call + 1)}, "after the last call", frame, depth);
        isInStep_ = false;
    }

    [[nodiscard]] std::span<const std::uint32_t> ticksOf(Items items) const {
        const OpRange range = ticks_.empty() ? OpRange() : graph_.rangeOf(items);
        return ticks_.subspan(range.begin, range.size());
    }
    [[nodiscard]] bool areTickedAlike(Items a, Items b) const {
        return std::ranges::equal(ticksOf(a), ticksOf(b));
    }

    void addRun(Items items, std::span<const Steps::Step> run, BoxId parent, std::uint32_t depth,
                const std::string& name) {
        const BoxId frame = run.size() > 1 ? addBox(view_, BoxKind::Loop, {}, parent) : parent;
        std::vector<Items> betweens;
        std::vector<Items> calls;
        twins_.steps.resize(graph_.ops().size());
        for (const Steps::Step& step : run) {
            betweens.push_back(items.subspan(step.begin, step.call - step.begin));
            calls.push_back(items.subspan(step.call, 1));
            const OpRange call = graph_.rangeOf(calls.back());
            for (std::size_t position = graph_.rangeOf(items[step.begin]).begin; position < call.end;
                 ++position) {
                twins_.steps[position] = {static_cast<std::uint32_t>(run.front().call + 1),
                                          static_cast<std::uint32_t>(calls.size()), position < call.begin};
            }
        }
        addBetween(betweens, run.front().begin == 0 ? "before the first call" : "between calls", frame,
                   depth);
        const BoxId call(view_.boxes.size());
        addOnce(calls, [&] { addItem(calls.front().front(), frame, depth); });
        if (frame != parent) {
            view_.boxes[frame.index()].copies = static_cast<std::uint32_t>(run.size());
        }
        if (const BoxId named = frame != parent ? frame : call; named.index() < view_.boxes.size()) {
            view_.boxes[named.index()].name = name;
        }
    }

    /// One card for what runs before each of several calls. Open, it shows each different kind of that once.
    void addBetween(const std::vector<Items>& betweens, const std::string& title, BoxId parent,
                    std::uint32_t depth) {
        std::vector<std::vector<Items>> kinds;
        std::vector<std::size_t> sizes;
        for (const Items between : betweens) {
            sizes.push_back(shownOps(between));
            if (sizes.back() > 0) {
                const auto kind = std::ranges::find_if(kinds, [&](const auto& each) {
                    return repeats_.areAlike(each.front(), between) && areTickedAlike(each.front(), between);
                });
                (kind != kinds.end() ? *kind : kinds.emplace_back()).push_back(between);
            }
        }
        const auto addKinds = [&](BoxId box) {
            for (const std::vector<Items>& kind : kinds) {
                addOnce(kind, [&] { fill(box, kind.front(), depth); });
            }
        };
        const auto [fewest, most] = std::ranges::minmax(sizes);
        const bool isUniform = kinds.size() < 2 && fewest == most;
        const auto isModel = [&](NodeId id) { return graph_.isLayer(id) && layerTree_.shownOps(id) > 1; };
        if (most == 0) {
            return;
        }
        if (isUniform && most == 1) {
            addKinds(parent);
        } else if (const Items first = kinds.front().front();
                   betweens.size() == 1 && std::ranges::any_of(first, isModel)) {
            // An encoder, say, which is too much to hide.
            const auto model = static_cast<std::size_t>(std::ranges::find_if(first, isModel) - first.begin());
            addBetween({first.first(model)}, "before " + graph_.name(first[model]), parent, depth);
            addItem(first[model], parent, depth);
            addBetween({first.subspan(model + 1)}, "after " + graph_.name(first[model]), parent, depth);
        } else {
            Card card{Card::Kind::Between};
            std::ranges::for_each(kinds, [&](const auto& kind) {
                card.members.insert(card.members.end(), kind.front().begin(), kind.front().end());
            });
            card.remark = isUniform ? ""
                                    : (fewest < most ? fmt::format("{}–", fewest) : "") + plural(most, "op") +
                                          ", not the same each time";
            addKinds(addCardOfOps(std::move(card), title, parent));
        }
    }

    [[nodiscard]] std::size_t shownOps(Items items) const {
        std::size_t ops = 0;
        std::ranges::for_each(items, [&](NodeId id) { ops += layerTree_.shownOps(id); });
        return ops;
    }

    BoxId addCardOfOps(Card card, const std::string& title, BoxId parent) {
        const NodeId layer = graph_.parent(card.members.front());
        card.key = {(layer ? graph_.name(layer) : "") + card.key.first, layer ? graph_.layer(layer).call : 0};
        const BoxId box =
            addCard(view_, layerTree_, std::move(card), title, parent,
                    inherited_.value_or(options_.opensCards || options_.depth == ViewOptions::allDepths));
        if (!view_[box].isFrame()) {
            view_.boxes[box.index()].contents = std::make_unique<Contents>();
        }
        return box;
    }

    void fill(BoxId box, Items items, std::uint32_t depth) {
        if (view_[box].isFrame()) {
            addItems(items, box, depth, false);
        } else {
            swallow(items, box);
        }
    }

    void addItems(Items items, BoxId parent, std::uint32_t depth, bool makesCards) {
        const std::vector<Repeat> unfolded = withSingles({}, options_.fold ? 0 : items.size());
        const std::vector<Repeat>& units =
            options_.fold ? layerTree_.unitsAmong(items, !options_.depth) : unfolded;
        const auto itemsOf = [&](const Repeat& unit) {
            return items.subspan(unit.first, unit.period * unit.count);
        };
        if (makesCards && isCrowded(items, units.size())) {
            addRuns(items, units, parent, depth);
            return;
        }
        const std::vector<Role> roles =
            makesCards ? bookkeepingAmong(graph_, layerTree_, items, units, shifts_) : std::vector<Role>();
        std::map<Role, BoxId> cards;
        for (std::size_t i = 0; i < units.size(); ++i) {
            const Role role = makesCards ? roles[i] : Role::Main;
            if (role != Role::Main && !cards.contains(role)) {
                Card card{role == Role::Side ? Card::Kind::Side : Card::Kind::Unused};
                for (std::size_t member = i; member < units.size(); ++member) {
                    const Items own = roles[member] == role ? itemsOf(units[member]) : Items();
                    card.members.insert(card.members.end(), own.begin(), own.end());
                }
                const std::string title =
                    role == Role::Side ? sideTitle(graph_, layerTree_, card.members) : "unused";
                cards[role] = addCardOfOps(std::move(card), title, parent);
            }
            const BoxId home = role == Role::Main ? parent : cards.at(role);
            if (!view_[home].isFrame()) {
                fill(home, itemsOf(units[i]), depth);
            } else if (units[i].count == 1) {
                addItem(items[units[i].first], home, depth);
            } else {
                addRepeat(itemsOf(units[i]), units[i], home, depth, makesCards && home == parent);
            }
        }
    }

    [[nodiscard]] bool isCrowded(Items items, std::size_t units) const {
        if (!options_.fold || options_.mostSiblings == 0 || units <= options_.mostSiblings ||
            !repeats_.ranInTurn(items)) {
            return false;
        }
        const NodeId layer = graph_.parent(items.front());
        return !layer || (options_.chosen && options_.chosen->contains(keyOf(graph_, layer)));
    }

    /// No path leaves siblings that ran in a row and comes back, so any run of them can be a card.
    void addRuns(Items items, const std::vector<Repeat>& units, BoxId parent, std::uint32_t depth) {
        const auto nameOf = [&](NodeId id) {
            return graph_.isOp(id) ? std::string(shortName(graph_.name(id)))
                                   : relativePath(graph_.name(id),
                                                  graph_.parent(id) ? graph_.name(graph_.parent(id)) : "");
        };
        std::size_t begin = 0;
        for (const std::size_t end : layerTree_.runsIn(items, units, options_.mostSiblings)) {
            const Repeat& first = units[std::exchange(begin, end)];
            const Items run = items.subspan(
                first.first, (end < units.size() ? units[end].first : items.size()) - first.first);
            if (&first == &units[end - 1] && first.count > 1) {
                addRepeat(run, first, parent, depth, false);
            } else if (run.size() == 1 || shownOps(run) < 2) {
                addItems(run, parent, depth, false);
            } else {
                // Layers say more than ops do.
                std::vector<NodeId> named;
                std::ranges::copy_if(run, std::back_inserter(named),
                                     [&](NodeId id) { return graph_.isLayer(id); });
                const std::string title = named.size() == 1
                                              ? nameOf(named.front()) + " and ops around it"
                                              : nameOf(named.empty() ? run.front() : named.front()) + " … " +
                                                    nameOf(named.empty() ? run.back() : named.back());
                fill(addCardOfOps({Card::Kind::Run, {fmt::format("[{}]", end), 0}, {run.begin(), run.end()}},
                                  title, parent),
                     run, depth);
            }
        }
    }

    /// The repeats of a graph do not depend on the ticks, which only cut the ones that are drawn.
    void addRepeat(Items items, const Repeat& repeat, BoxId parent, std::uint32_t depth, bool makesCards) {
        if (shownOps(items.first(repeat.period)) == 0) {
            return;
        }
        const std::size_t length = graph_.rangeOf(items.first(repeat.period)).size();
        const std::span<const Echo> echoes = layerTree_.echoesIn(startsOf(items, repeat), length);
        for (const Repeat& piece : splitByMarks(repeat, length, ticksOf(items))) {
            const std::size_t before = piece.first - repeat.first;
            const Items own = items.subspan(before, piece.period * piece.count);
            if (piece.count == 1) {
                addItems(own, parent, depth, false);
            } else if (piece.period == repeat.period) {
                addFold(own, piece, echoes.subspan(before / repeat.period * length), parent, depth,
                        makesCards);
            } else {
                addFold(own, piece,
                        layerTree_.echoesIn(startsOf(own, piece), piece.period / repeat.period * length),
                        parent, depth, makesCards);
            }
        }
    }

    /// The positions at which its copies begin.
    [[nodiscard]] std::vector<std::size_t> startsOf(Items items, const Repeat& repeat) const {
        const OpRange first = graph_.rangeOf(items.first(repeat.period));
        std::vector<std::size_t> starts(repeat.count);
        for (std::size_t copy = 0; copy < repeat.count; ++copy) {
            starts[copy] = first.begin + (copy * first.size());
        }
        return starts;
    }

    void addFold(Items items, const Repeat& repeat, std::span<const Echo> echoes, BoxId parent,
                 std::uint32_t depth, bool makesCards) {
        const BoxId box(view_.boxes.size());
        addOnce(startsOf(items, repeat), graph_.rangeOf(items.first(repeat.period)).size(), echoes, [&] {
            if (repeat.period == 1) {
                addItem(items.front(), parent, depth);
            } else {
                addItems(items.first(repeat.period), addBox(view_, BoxKind::Loop, {}, parent), depth,
                         makesCards);
            }
        });
        view_.boxes[box.index()].copies = static_cast<std::uint32_t>(repeat.count);
        view_.boxes[box.index()].sideBySide = !repeat.chained;
        if (Contents* contents = view_.boxes[box.index()].contents.get();
            contents != nullptr && contents->parameters > 0) {
            const double all = parametersIn(graph_.rangeOf(items));
            // Copies may share parameters with each other, and one may tie two of its own.
            bool areAlike = all == contents->parameters * static_cast<double>(repeat.count);
            for (std::size_t copy = 1; areAlike && copy < repeat.count; ++copy) {
                areAlike = parametersIn(graph_.rangeOf(items.subspan(copy * repeat.period, repeat.period))) ==
                           contents->parameters;
            }
            contents->parametersInAll = areAlike ? 0 : all;
        }
    }

    [[nodiscard]] double parametersIn(OpRange range) const {
        double count = 0;
        for (const OpDigest::ParameterRead& read : layerTree_.digest.readsIn(range)) {
            count += read.firstSince <= range.begin ? elementCount(graph_.type(read.parameter).shape) : 0;
        }
        return count;
    }

    template <class AddFirst>
    void addOnce(const std::vector<Items>& copies, const AddFirst& addFirst) {
        std::vector<std::size_t> starts(copies.size());
        std::ranges::transform(copies, starts.begin(),
                               [&](Items copy) { return graph_.rangeOf(copy).begin; });
        const std::size_t length = graph_.rangeOf(copies.front()).size();
        addOnce(starts, length, layerTree_.echoesIn(starts, length), addFirst);
    }

    /// `addFirst` adds the first copy, and the others are folded onto it. `echoes` begin with the second
    /// copy's.
    template <class AddFirst>
    void addOnce(std::span<const std::size_t> starts, std::size_t length, std::span<const Echo> echoes,
                 const AddFirst& addFirst) {
        const std::size_t first = starts.front();
        const std::size_t outer = shifts_.size();
        for (const std::size_t start : starts.subspan(1)) {
            for (std::size_t i = 0; i < outer; ++i) {
                shifts_.push_back(shifts_[i] + start - first);
            }
        }
        addFirst();
        shifts_.resize(outer);

        twins_.ops.resize(graph_.ops().size());
        twins_.echoes.resize(graph_.ops().size());
        auto echo = echoes.begin();
        for (const std::size_t start : starts.subspan(1)) {
            for (std::size_t offset = 0; offset < length; ++offset) {
                const NodeId twin = twins_.ops[first + offset];
                twins_.ops[start + offset] = twin ? twin : graph_.ops()[first + offset];
                twins_.echoes[start + offset] = *echo++;
                view_.opBoxes[start + offset] = view_.opBoxes[first + offset];
            }
        }
        // The echoes may be those of a longer fold, in which the first copy here read another copy too.
        for (std::size_t offset = 0; starts.size() > 1 && offset < length; ++offset) {
            twins_.echoes[starts[1] + offset].ofWires = false;
        }
    }

    [[nodiscard]] bool isOpen(NodeId layer, const LayerKey& key, std::uint32_t depth) const {
        if (const auto choice = options_.opened.find(key); choice != options_.opened.end()) {
            return choice->second;
        }
        const bool usual = options_.depth    ? depth < options_.depth
                           : options_.chosen ? options_.chosen->contains(key)
                                             : depth == 0;
        return inherited_.value_or(layerTree_.wishFor(layer).value_or(usual));
    }

    void addItem(NodeId id, BoxId parent, std::uint32_t depth) {
        if (layerTree_.shownOps(id) == 0) {
            return;
        }
        if (!graph_.isLayer(id) || layerTree_.shownOps(id) == 1) {
            addOp(id, parent);
            return;
        }
        nameCopies(id, parent);
        if (const LayerKey key = keyOf(graph_, id); isOpen(id, key, depth)) {
            const auto whole = options_.openedWhole.find(key);
            const std::optional<bool> outer =
                std::exchange(inherited_, whole != options_.openedWhole.end() ? whole->second : inherited_);
            addInside(id, addBox(view_, BoxKind::OpenLayer, id, parent), depth + 1);
            inherited_ = outer;
        } else {
            const BoxId box = addBox(view_, BoxKind::ClosedLayer, id, parent);
            view_.boxes[box.index()].contents = std::make_unique<Contents>();
            swallow({&id, 1}, box);
        }
    }

    /// `outer` is the op, or a layer that shows no other.
    void addOp(NodeId outer, BoxId parent) {
        NodeId op = outer;
        while (graph_.isLayer(op)) {
            op = *std::ranges::find_if(layerTree_.childrenOf(op),
                                       [&](NodeId child) { return layerTree_.shownOps(child) > 0; });
        }
        const std::size_t position = graph_.positionOf(op);
        view_.opBoxes[position] = addBox(view_, BoxKind::Op, op, parent);
        view_.boxes.back().outer = outer;
        view_.boxes.back().varies = layerTree_.digest.traits[position].varies;
        if (graph_.op(op).fusion || outer != op) {
            nameCopies(graph_.op(op).fusion ? op : graph_.parent(op), parent);
        }
        if (shifts_.size() > 1) {
            const NodeId scope = options_.tensorNodes ? view_.layerAt(parent) : graph_.parent(op);
            view_.operandNames.merge(CopyNames(graph_, scope, shifts_).ofOperands(op));
        }
    }

    /// Of a layer or a fused op.
    void nameCopies(NodeId node, BoxId parent) {
        if (shifts_.size() > 1) {
            const CopyNames names(graph_, view_.layerAt(parent), shifts_);
            view_.copyNames[node] = graph_.isLayer(node) ? names.ofLayer(node) : names.ofParts(node);
        }
    }

    /// Puts ops, and the whole content of layers, into one closed box.
    void swallow(Items items, BoxId box) {
        OpRange run;
        for (const NodeId id : items) {
            const OpRange own = graph_.rangeOf(id);
            if (!graph_.ranAlone(id)) {
                swallow(layerTree_.childrenOf(id), box);
            } else if (own.begin == run.end) {
                run.end = own.end;
            } else {
                swallow(std::exchange(run, own), box);
            }
        }
        swallow(run, box);
    }

    void swallow(OpRange range, BoxId id) {
        Box& box = view_.boxes[id.index()];
        Contents& contents = *box.contents;
        std::ranges::fill(std::span(view_.opBoxes).subspan(range.begin, range.size()), id);
        for (const OpDigest::Traits op :
             std::span(layerTree_.digest.traits).subspan(range.begin, range.size())) {
            box.varies = box.varies || op.varies;
            contents.ops += op.runs ? 1U : 0U;
            contents.opsByCategory[static_cast<std::size_t>(op.category)] += op.runs && !op.isView ? 1U : 0U;
        }
        for (const OpDigest::ParameterRead& read : layerTree_.digest.readsIn(range)) {
            if (read.firstSince <= range.begin && std::exchange(countedIn_[read.parameter], id) != id) {
                contents.parameters += elementCount(graph_.type(read.parameter).shape);
            }
        }
    }

    void markFailure() {
        const auto& failure = graph_.info().failure;
        NodeId id = failure ? failure->node : NodeId();
        while (id && !view_.boxOf(id)) {
            id = graph_.parent(id);
        }
        if (id) {
            view_.boxes[view_.boxOf(id).index()].failed = true;
        }
    }

    View& view_;
    const Graph& graph_;
    const ViewOptions& options_;
    const LayerTree& layerTree_;
    const Repeats& repeats_;
    std::span<const std::uint32_t> ticks_;
    Twins twins_;
    /// How far each copy of what is being added lies behind it, among the ops.
    std::vector<std::size_t> shifts_{0};
    bool isInStep_ = false;
    std::optional<bool> inherited_; ///< From the nearest layer around that was opened or closed whole.
    std::unordered_map<NodeId, BoxId> countedIn_;
};

} // namespace

Twins addBoxes(View& view, const LayerTree& layerTree, std::span<const std::uint32_t> ticks) {
    return BoxMaker(view, layerTree, ticks).run();
}

BoxId addBox(View& view, BoxKind kind, NodeId node, BoxId parent) {
    const BoxId id(view.boxes.size());
    view.boxes.push_back({.kind = kind, .node = node, .parent = parent});
    if (parent) {
        view.boxes[parent.index()].children.push_back(id);
    }
    return id;
}

BoxId addCard(View& view, const LayerTree& layerTree, Card card, const std::string& title, BoxId parent,
              bool usual) {
    card.key.first += ": " + title;
    const auto choice = view.options.opened.find(card.key);
    const bool isOpen =
        choice != view.options.opened.end() ? choice->second : layerTree.wishFor(title).value_or(usual);
    const BoxId id = addBox(view, isOpen ? BoxKind::OpenCard : BoxKind::ClosedCard, {}, parent);
    view.boxes[id.index()].card = std::make_unique<Card>(std::move(card));
    view.boxes[id.index()].name = title;
    return id;
}

} // namespace fusescope
