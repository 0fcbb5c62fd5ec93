#include "graph/view/bookkeeping.h"

#include <algorithm>

namespace fusescope {
namespace {

class Bookkeeper {
public:
    Bookkeeper(const Graph& graph, const LayerTree& layerTree, std::span<const NodeId> siblings,
               const std::vector<Repeat>& units)
        : graph_(graph), layerTree_(layerTree), siblings_(siblings), units_(units),
          roles_(units.size(), Role::Main) {}

    std::vector<Role> run(const std::vector<std::size_t>& shifts) && {
        for (const Role role : {Role::Side, Role::Unused}) {
            std::size_t ops = 0;
            std::size_t boxes = 0;
            for (std::size_t step = 0; step < units_.size(); ++step) {
                const std::size_t unit = role == Role::Side ? step : units_.size() - 1 - step;
                const OpRange range = rangeOf(units_[unit]);
                if (std::ranges::all_of(shifts,
                                        [&](std::size_t shift) {
                                            return layerTree_.allHaveRole(
                                                {range.begin + shift, range.end + shift}, role);
                                        }) &&
                    canJoin(unit, role)) {
                    roles_[unit] = role;
                    const std::size_t shown = layerTree_.shownOps(siblings_[units_[unit].first]);
                    ops += shown * units_[unit].period;
                    boxes += shown > 0 ? units_[unit].period : 0;
                }
            }
            const bool isWorthIt = role == Role::Side ? ops > 2 && boxes > 1 : ops > 1;
            if (!isWorthIt || std::ranges::count(roles_, Role::Main) == 0) {
                std::ranges::replace(roles_, role, Role::Main);
            }
        }
        return std::move(roles_);
    }

private:
    [[nodiscard]] OpRange rangeOf(const Repeat& unit) const {
        return graph_.rangeOf(siblings_.subspan(unit.first, unit.period * unit.count));
    }

    /// Side work reads no sibling off its card, and unused work is read by none.
    [[nodiscard]] bool canJoin(std::size_t unit, Role role) const {
        const OpRange range = rangeOf(units_[unit]);
        std::vector<NodeId> pending(graph_.ops().begin() + static_cast<std::ptrdiff_t>(range.begin),
                                    graph_.ops().begin() + static_cast<std::ptrdiff_t>(range.end));
        if (role == Role::Side && pending.size() == 1 && onlyCarriesInput(pending.front())) {
            return false;
        }
        for (std::set<NodeId> seen; !pending.empty();) {
            const NodeId id = pending.back();
            pending.pop_back();
            for (const Edge& edge : role == Role::Side ? graph_.edgesInto(id) : graph_.edgesFrom(id)) {
                const NodeId other = role == Role::Side ? edge.from : edge.to;
                if (!graph_.isOp(other)) {
                    if (seen.insert(other).second) {
                        pending.push_back(other);
                    }
                } else if (const auto holder = unitOf(other);
                           holder && *holder != unit && roles_[*holder] != role) {
                    return false;
                }
            }
        }
        return true;
    }

    /// A view of token ids on their way to be looked up is the start of the main path.
    [[nodiscard]] bool onlyCarriesInput(NodeId op) const {
        const NodeId operand = graph_.firstOperand(op);
        return operand && !graph_.tensor(operand).producer && isView(graph_, op) &&
               layerTree_.constants.dependsOnInput(op) &&
               std::ranges::any_of(graph_.edgesFrom(graph_.op(op).firstResult), [&](const Edge& edge) {
                   return graph_.isOp(edge.to) && graph_.is(edge.to, OpKind::Embedding);
               });
    }

    [[nodiscard]] std::optional<std::size_t> unitOf(NodeId op) const {
        const std::size_t position = graph_.rangeOf(op).begin;
        const auto unit = std::ranges::upper_bound(units_, position, {},
                                                   [&](const Repeat& each) { return rangeOf(each).end; });
        return unit != units_.end() && rangeOf(*unit).begin <= position
                   ? std::optional(static_cast<std::size_t>(unit - units_.begin()))
                   : std::nullopt;
    }

    const Graph& graph_;
    const LayerTree& layerTree_;
    std::span<const NodeId> siblings_;
    const std::vector<Repeat>& units_;
    std::vector<Role> roles_;
};

} // namespace

std::vector<Role> bookkeepingAmong(const Graph& graph, const LayerTree& layerTree,
                                   std::span<const NodeId> siblings, const std::vector<Repeat>& units,
                                   const std::vector<std::size_t>& shifts) {
    return layerTree.repeats.ranInTurn(siblings) ? Bookkeeper(graph, layerTree, siblings, units).run(shifts)
                                                 : std::vector(units.size(), Role::Main);
}

std::string sideTitle(const Graph& graph, const LayerTree& layerTree, const std::vector<NodeId>& members) {
    bool masks = false;
    bool counts = false;
    bool hasSine = false;
    bool hasCosine = false;
    bool varies = false;
    bool communicates = false;
    for (const NodeId member : members) {
        const OpRange range = graph.rangeOf(member);
        for (const NodeId op : std::span(graph.ops()).subspan(range.begin, range.end - range.begin)) {
            const NodeId result = graph.op(op).firstResult;
            masks = masks || graph.is(op, OpKind::Tril) || graph.is(op, OpKind::Triu) ||
                    (result && graph.type(result).dtype == "bool" && graph.type(result).shape.size() > 1);
            counts = counts || ((graph.is(op, OpKind::Arange) || graph.is(op, OpKind::Cumsum)) && result &&
                                !isFloating(graph.type(result)));
            hasSine = hasSine || graph.is(op, OpKind::Sin);
            hasCosine = hasCosine || graph.is(op, OpKind::Cos);
            varies = varies || !layerTree.constants.isConstant(op);
            communicates = communicates || graph.meaning(op).category == Category::Communication;
        }
    }
    counts = counts || (hasSine && hasCosine);
    if (masks || counts) {
        return !counts ? "mask" : masks ? "mask and positions" : "positions";
    }
    return communicates ? "communication" : varies ? "preparation" : "constants";
}

std::vector<std::size_t> runsAmong(const Graph& graph, std::span<const NodeId> siblings,
                                   const std::vector<Repeat>& units, std::size_t most) {
    constexpr std::size_t heavyWeight = 40;
    std::vector<std::size_t> weights;
    std::vector<bool> isPlain; // It has no layer and no heavy op.

    for (const Repeat& unit : units) {
        const OpRange range = graph.rangeOf(siblings.subspan(unit.first, unit.period * unit.count));
        std::size_t& weight = weights.emplace_back();
        for (const NodeId op : std::span(graph.ops()).subspan(range.begin, range.end - range.begin)) {
            weight += isHeavy(graph.meaning(op).category) ? heavyWeight : 1;
        }
        isPlain.push_back(weight == range.end - range.begin && graph.isOp(siblings[unit.first]));
    }
    const auto endsFor = [&](std::size_t limit) {
        std::vector<std::size_t> ends;
        for (std::size_t i = 0, sum = 0; i < weights.size(); ++i) {
            sum += weights[i];
            if (i + 1 == weights.size() ||
                (sum + weights[i + 1] > limit && !(isPlain[i] && isPlain[i + 1]))) {
                ends.push_back(i + 1);
                sum = 0;
            }
        }
        return ends;
    };
    const auto limits = std::views::iota(std::size_t{1}, (heavyWeight * graph.size()) + 2);
    return endsFor(*std::ranges::partition_point(
        limits, [&](std::size_t limit) { return endsFor(limit).size() > most; }));
}

} // namespace fusescope
